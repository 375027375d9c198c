// Maps memory with raw system calls, which bypass the interposed mmap, and probes addresses safely.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

namespace tfmon {

struct AddressRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  bool Contains(uintptr_t address) const { return address - begin < end - begin; }
  bool Contains(const void* address) const {
    return Contains(reinterpret_cast<uintptr_t>(address));
  }
  size_t size() const { return end - begin; }
};

size_t PageBytes();
inline size_t RoundUpToPages(size_t bytes) { return (bytes + PageBytes() - 1) & -PageBytes(); }

// On failure these return MAP_FAILED or -1, and set errno.
void* SystemMap(void* address, size_t bytes, int protection, int flags, int file, int64_t offset);
void* SystemRemap(void* address, size_t bytes, size_t new_bytes, int flags, void* new_address);
int SystemUnmap(void* address, size_t bytes);

// Returns zeroed pages for tfmon itself, or null. The kernel never merges them with the host's.
void* MapOwnPages(size_t bytes);

// Tells a pointer from a number, at a system call for each page. The answer can be out of date at
// once, so it never permits a read: see KernelCopier.
bool IsMapped(const void* address, size_t bytes = 1);
// The kernel compares, so the address may be anything, and be unmapped at any moment.
bool HoldsWord(uintptr_t address, uintptr_t value);

}  // namespace tfmon
