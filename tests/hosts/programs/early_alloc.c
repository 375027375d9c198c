// Allocates from .preinit_array, before any constructor has run (libc's included).
// Those blocks must keep their contents and be ordinary blocks to realloc and free later.
#include <malloc.h>

#include "tests/hosts/host.h"

enum { kCount = 300, kSize = 1000 };
static char* blocks[kCount];
static void* aligned;

static void Early(void) {
  for (int i = 0; i < kCount; i++) {
    blocks[i] = i % 2 ? malloc(kSize) : calloc(kSize, 1);
    CHECK(blocks[i]);
    if (i % 2 == 0) CHECK(blocks[i][kSize - 1] == 0);
    memset(blocks[i], i % 100, kSize);
  }
  CHECK(posix_memalign(&aligned, 256, 4000) == 0);
}
RUN_BEFORE_CONSTRUCTORS(Early);

int main(void) {
  for (int i = 0; i < kCount; i++) {
    CHECK(malloc_usable_size(blocks[i]) >= kSize);
    char* grown = realloc(blocks[i], 4 * kSize);
    CHECK(grown && grown[0] == i % 100 && grown[kSize - 1] == i % 100);
    free(grown);
  }
  free(aligned);
  puts("ok");
}
