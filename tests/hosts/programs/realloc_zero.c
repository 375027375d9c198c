// Asks for zero bytes in every way. glibc's choices (implementation-defined in C17) must hold:
// new empty blocks are distinct and not null, and realloc(p, 0) frees p and returns null.

#include "tests/hosts/host.h"

int main(void) {
  void* empty[] = {malloc(0), malloc(0), calloc(0, 8), calloc(8, 0), realloc(NULL, 0)};
  enum { kCount = sizeof empty / sizeof *empty };
  for (int i = 0; i < kCount; i++) {
    CHECK(empty[i]);
    for (int j = 0; j < i; j++) CHECK(empty[i] != empty[j]);
  }
  for (int i = 0; i < kCount; i++) free(empty[i]);
  for (int i = 0; i < 1000; i++) {
    void* block = malloc(100);
    CHECK(block);
    CHECK(realloc(block, 0) == NULL);
  }
  puts("ok");
}
