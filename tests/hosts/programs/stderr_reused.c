// Closes standard error and opens a data file, which gets its number. No message may land in it.
#include <sys/mman.h>

#include "tests/hosts/host.h"

static ssize_t LastFlush(void* cookie, const char* text, size_t size) {
  (void)cookie;
  CHECK(lseek(STDERR_FILENO, 0, SEEK_END) == 0);
  return write(STDOUT_FILENO, text, size);
}

int main(void) {
  CHECK(close(STDERR_FILENO) == 0);
  CHECK(memfd_create("data", 0) == STDERR_FILENO);
  ChurnAllSizes();
  PrintOkLast(LastFlush);
}
