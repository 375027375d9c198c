// Uses every aligned allocation function, with alignments from 8 bytes to 64 MiB. Blocks must be
// aligned, writable and freeable, and posix_memalign must refuse a bad alignment.
#include <malloc.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <new>

#include "tests/hosts/host.h"

static void* Use(void* block, size_t alignment, size_t size) {
  CHECK(block && reinterpret_cast<uintptr_t>(block) % alignment == 0);
  return memset(block, 1, size);
}

int main() {
  for (size_t alignment = 8; alignment <= size_t{64} << 20; alignment *= 2) {
    void* block = nullptr;
    CHECK(posix_memalign(&block, alignment, 100) == 0);
    free(Use(block, alignment, 100));
    free(Use(memalign(alignment, 100), alignment, 100));
    free(Use(aligned_alloc(alignment, alignment), alignment, 8));
    std::align_val_t tag{alignment};
    operator delete(Use(operator new(100, tag), alignment, 100), tag);
    operator delete[](Use(operator new[](100, tag, std::nothrow), alignment, 100), tag);
  }
  size_t page = sysconf(_SC_PAGESIZE);
  free(Use(valloc(100), page, 100));
  free(Use(pvalloc(100), page, page));
  for (size_t size = 16; size < 200; size++)
    free(Use(malloc(size), alignof(std::max_align_t), size));
  void* block = nullptr;
  CHECK(posix_memalign(&block, 24, 100) == EINVAL && posix_memalign(&block, 0, 100) == EINVAL);
  CHECK(block == nullptr);
  puts("ok");
}
