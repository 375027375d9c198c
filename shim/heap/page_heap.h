// A heap on pages straight from the kernel, which never calls the host's allocator. So tfmon can
// allocate while the host is inside that allocator.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "buffer/os/pages.h"
#include "buffer/os/sync.h"

namespace tfmon {

// A zeroed PageHeap is empty, so it needs no constructor.
class PageHeap {
 public:
  static constexpr size_t kReserveBytes = 1 << 20;

  // The block is aligned to 16 bytes. If the kernel has no memory, it comes from the reserve where
  // that is allowed and has room, and is otherwise null.
  void* Allocate(size_t bytes, bool may_use_reserve);
  void Free(void* block);
  static size_t BytesOf(const void* block);

  bool HasUsedReserve() const { return Load(reserve_used_) != 0; }
  size_t MappedBytes() const { return Load(mapped_bytes_); }
  // Fills in as many of its mappings as fit, and returns the number of them all.
  size_t ListMappings(std::span<AddressRange> ranges);

  Mutex<LockRank::kPrivateHeap>& mutex() { return mutex_; }

 private:
  // This header begins each mapping.
  struct alignas(16) Pages {
    Pages* previous;
    Pages* next;
    size_t bytes;
  };
  struct alignas(16) Prefix {
    size_t bytes;
  };

  // Larger blocks are mapped singly, so that they leave nothing behind.
  static constexpr size_t kLargestPooledBytes = 64 << 10;
  static constexpr size_t kSlabBytes = 4 * kLargestPooledBytes;
  static constexpr size_t kClassCount = 25;

  std::byte* MapPages(size_t bytes, bool may_use_reserve);
  void UnmapPages(void* start);
  void* TakeFromPool(size_t total, bool may_use_reserve);

  Mutex<LockRank::kPrivateHeap> mutex_;
  std::array<void*, kClassCount> free_lists_{};  // A free list for each size class.
  std::byte* slab_next_ = nullptr;
  size_t slab_bytes_left_ = 0;
  Pages* first_pages_ = nullptr;
  size_t mapped_bytes_ = 0;
  size_t reserve_used_ = 0;
  alignas(16) std::array<std::byte, kReserveBytes> reserve_{};
};

}  // namespace tfmon
