// Watches errno, which must be 0 when main starts and, as with glibc's allocator, be left
// alone by free and by allocations that succeed, a new thread's first ones included.
#include <errno.h>

#include "tests/hosts/host.h"

static void* Exercise(void* unused) {
  for (int i = 0; i < 5000; i++) {
    size_t size = (size_t)1 << (i % 21);
    errno = EDOM;
    void* block = i % 2 ? malloc(size) : calloc(1, size);
    CHECK(block && errno == EDOM);
    block = realloc(block, size + 100);
    CHECK(block && errno == EDOM);
    free(block);
    free(NULL);
    CHECK(errno == EDOM);
  }
  return unused;
}

int main(void) {
  CHECK(errno == 0);
  Exercise(NULL);
  pthread_t thread = StartThread(Exercise, NULL);
  JoinThread(thread);
  puts("ok");
}
