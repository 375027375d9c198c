// Requests sizes that overflow or cannot be met. Each must fail with ENOMEM, and a failed
// realloc must leave the old block as it was.
#include <errno.h>
#include <stdint.h>

#include "tests/hosts/host.h"

#define REFUSED(call)       \
  do {                      \
    errno = 0;              \
    CHECK((call) == NULL);  \
    CHECK(errno == ENOMEM); \
  } while (0)

int main(void) {
  static volatile size_t sizes[] = {SIZE_MAX, SIZE_MAX - 7, SIZE_MAX - 63, SIZE_MAX - 4095,
                                    SIZE_MAX / 2 + 1};
  char* kept = strdup("kept");
  CHECK(kept);
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
    void* block;
    REFUSED(malloc(sizes[i]));
    REFUSED(calloc(sizes[i], 2));
    REFUSED(realloc(kept, sizes[i]));
    REFUSED(reallocarray(kept, sizes[i], 2));
    CHECK(posix_memalign(&block, 4096, sizes[i]) == ENOMEM);
    CHECK(strcmp(kept, "kept") == 0);
  }
  free(kept);
  puts("ok");
}
