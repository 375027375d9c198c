#include "buffer/os/pages.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "buffer/os/before_probe.h"

namespace tfmon {
namespace {

// The kernel copies the signal set before it rejects the unknown operation. Sandboxes allow this
// call, where they often kill for process_vm_readv.
bool IsWordReadable(uintptr_t address) {
  constexpr size_t kSignalSetBytes = 8;
  const int saved = errno;
  syscall(SYS_rt_sigprocmask, ~0, address & -kSignalSetBytes, nullptr, kSignalSetBytes);
  const bool is_readable = errno == EINVAL;
  errno = saved;
  return is_readable;
}

// A requeue of no waiters does nothing but compare.
bool Holds32Bits(uintptr_t address, uint32_t value) {
  const int saved = errno;
  const long result =
      syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0L, 0L, address, value);
  errno = saved;
  return result == 0;
}

}  // namespace

size_t PageBytes() { return getpagesize(); }

void* SystemMap(void* address, size_t bytes, int protection, int flags, int file, int64_t offset) {
#ifdef SYS_mmap2
  constexpr int64_t kUnit = 4096;
  if (offset % kUnit != 0 || static_cast<uint64_t>(offset / kUnit) > UINT32_MAX) {
    errno = EINVAL;
    return MAP_FAILED;
  }
  const long result = syscall(SYS_mmap2, address, bytes, protection, flags, file,
                              static_cast<unsigned long>(offset / kUnit));
#else
  const long result =
      syscall(SYS_mmap, address, bytes, long{protection}, long{flags}, long{file}, offset);
#endif
  return reinterpret_cast<void*>(result);
}

void* SystemRemap(void* address, size_t bytes, size_t new_bytes, int flags, void* new_address) {
  return reinterpret_cast<void*>(
      syscall(SYS_mremap, address, bytes, new_bytes, long{flags}, new_address));
}

int SystemUnmap(void* address, size_t bytes) {
  return static_cast<int>(syscall(SYS_munmap, address, bytes));
}

void* MapOwnPages(size_t bytes) {
  void* pages = SystemMap(nullptr, bytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  madvise(pages, bytes, MADV_DONTDUMP);
  // These pages are used sparsely: a huge page would make all of them resident.
  if (bytes >= (size_t{1} << 20)) madvise(pages, bytes, MADV_NOHUGEPAGE);
  return pages;
}

bool IsMapped(const void* address, size_t bytes) {
  const auto first = reinterpret_cast<uintptr_t>(address);
  const uintptr_t last = first + bytes - 1;
  if (first < PageBytes() || last < first) return false;
  if (g_before_probe != nullptr) g_before_probe(first, bytes);
  for (uintptr_t page = first / PageBytes(); page <= last / PageBytes(); ++page) {
    if (!IsWordReadable(page * PageBytes())) return false;
  }
  return true;
}

bool HoldsWord(uintptr_t address, uintptr_t value) {
  if (g_before_probe != nullptr) g_before_probe(address, sizeof value);
  return Holds32Bits(address, static_cast<uint32_t>(value)) &&
         (sizeof value == 4 || Holds32Bits(address + 4, uint64_t{value} >> 32));
}

}  // namespace tfmon
