// mmap, mremap and munmap must pass on every argument and every error.
#include <errno.h>
#include <sys/mman.h>

#include "tests/hosts/host.h"

enum { kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS, kWritable = PROT_READ | PROT_WRITE };

int main(void) {
  const size_t page = sysconf(_SC_PAGESIZE);
  CHECK(mmap(NULL, 0, kWritable, kAnonymous, -1, 0) == MAP_FAILED && errno == EINVAL);
  CHECK(mmap(NULL, page, PROT_READ, MAP_PRIVATE, -1, 0) == MAP_FAILED && errno == EBADF);

  const int file = memfd_create("data", 0);
  CHECK(pwrite(file, "second", 7, (off_t)page) == 7);
  errno = EDOM;
  char* second = mmap(NULL, page, PROT_READ, MAP_SHARED, file, (off_t)page);
  CHECK(second != MAP_FAILED && strcmp(second, "second") == 0);

  char* area = mmap(NULL, 8 * page, kWritable, kAnonymous, -1, 0);
  CHECK(area != MAP_FAILED && munmap(area + page, page) == 0);
  char* target = area + 4 * page;
  CHECK(mremap(second, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
  CHECK(strcmp(target, "second") == 0);
  CHECK(mmap(target, page, kWritable, kAnonymous | MAP_FIXED, -1, 0) == target && !target[0]);
  CHECK(munmap(area, 8 * page) == 0 && errno == EDOM);
  CHECK(munmap(area + 1, page) == -1 && errno == EINVAL);
  ChurnAllSizes();
  puts("ok");
}
