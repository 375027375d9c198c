// Returns from main while other threads allocate. They run on through every exit handler, so
// nothing that malloc needs may be torn down.
#include <stdatomic.h>

#include "tests/hosts/host.h"

static atomic_long rounds;

static void* Work(void* unused) {
  for (;; rounds++) ChurnAllSizes();
  return unused;
}

static void AwaitProgress(void) {
  for (long target = rounds + 10; rounds < target;) usleep(1000);
}

static ssize_t LastFlush(void* cookie, const char* text, size_t size) {
  (void)cookie;
  AwaitProgress();
  return write(STDOUT_FILENO, text, size);
}

int main(void) {
  for (int i = 0; i < 2; i++) StartThread(Work, NULL);
  AwaitProgress();
  PrintOkLast(LastFlush);
}
