// The tables through which the exported functions reach the real allocator.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>

namespace tfmon {

struct AllocatorFunctions {
  void* (*malloc)(size_t);
  void (*free)(void*);
  void* (*calloc)(size_t, size_t);
  void* (*realloc)(void*, size_t);
  int (*posix_memalign)(void**, size_t, size_t);
  void* (*aligned_alloc)(size_t, size_t);
  void* (*memalign)(size_t, size_t);
  void* (*valloc)(size_t);
  void* (*pvalloc)(size_t);
  size_t (*malloc_usable_size)(void*);
};

// Whether an allocator in front of glibc may serve this alignment. glibc answers one that is not
// valid, or is more than any page has.
constexpr bool IsUsualAlignment(size_t alignment) {
  constexpr size_t kSmallestPageBytes = 4096;
  return std::has_single_bit(alignment) && alignment >= sizeof(void*) &&
         alignment <= kSmallestPageBytes;
}

// realloc for a block that cannot change its size, with glibc's answer to a size of 0.
template <auto kMalloc, auto kFree>
void* MoveBlock(void* block, size_t old_bytes, size_t bytes) {
  void* moved = bytes != 0 ? kMalloc(bytes) : nullptr;
  if (moved == nullptr && bytes != 0) return nullptr;
  if (moved != nullptr) std::memcpy(moved, block, std::min(bytes, old_bytes));
  kFree(block);
  return moved;
}

// Until the first call these are stand-ins that start the recorder, so no caller checks for that.
[[gnu::visibility("hidden")]] extern constinit AllocatorFunctions g_real;
// The next in link order, whatever g_real is. Null before the first call.
[[gnu::visibility("hidden")]] extern constinit AllocatorFunctions g_next;

}  // namespace tfmon
