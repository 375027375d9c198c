// A preload that answers mmap for a device of its own, as the V4L2 compatibility layers do.
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tests/hosts/host.h"

enum { kDevice = 1000 };
static char frame[] = "a frame";

void* mmap(void* address, size_t size, int protection, int flags, int file, off_t offset) {
  if (file == kDevice) return frame;
  void* (*next)(void*, size_t, int, int, int, off_t) = FindSymbol(RTLD_NEXT, "mmap64");
  return next(address, size, protection, flags, file, offset);
}

int munmap(void* address, size_t size) {
  return address == frame ? 0 : (int)syscall(SYS_munmap, address, size);
}
