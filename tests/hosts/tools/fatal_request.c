// An allocator, preloaded after tfmon, that stands in for the OOM killer: the process dies inside
// any request of 100 MB or more.
#include <signal.h>
#include <stdlib.h>

void* __libc_malloc(size_t size);

void* malloc(size_t size) {
  if (size >= 100000000) raise(SIGKILL);
  return __libc_malloc(size);
}
