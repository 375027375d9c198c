// Closes every descriptor above 2 as a daemon does, reuses the numbers for its own files, and
// allocates. To the very end of exit() nothing else may read, write or close those files.
#include <sys/mman.h>
#include <sys/stat.h>

#include "tests/hosts/host.h"

enum { kFiles = 32 };
static int files[kFiles];

static ssize_t LastFlush(void* cookie, const char* text, size_t size) {
  (void)cookie;
  for (int i = 0; i < kFiles; i++) {
    struct stat info;
    CHECK(fstat(files[i], &info) == 0 && S_ISREG(info.st_mode));
    CHECK(info.st_size == 4);
    CHECK(lseek(files[i], 0, SEEK_CUR) == 0);
  }
  return write(STDOUT_FILENO, text, size);
}

static void AllocateAndFree(int depth) {
  volatile char frame[5000];
  frame[0] = 0;
  for (int i = 0; i < 2000; i++) free(malloc(1 + i));
  if (depth > 0) AllocateAndFree(depth - 1);
  CHECK(frame[0] == 0);
}

int main(void) {
  AllocateAndFree(0);
  closefrom(3);
  for (int i = 0; i < kFiles; i++) {
    files[i] = memfd_create("data", 0);
    CHECK(files[i] == 3 + i);
    CHECK(pwrite(files[i], "mine", 4, 0) == 4);
  }
  AllocateAndFree(20);
  usleep(100000);
  PrintOkLast(LastFlush);
}
