#include "shim/heap/page_heap.h"

#include <bit>
#include <new>
#include <utility>

namespace tfmon {
namespace {

struct SizeClass {
  size_t index;
  size_t bytes;
};

// The classes are multiples of 16 up to 256, and then powers of two.
SizeClass ClassOf(size_t bytes) {
  if (bytes <= 256) return {(bytes + 15) / 16, (bytes + 15) & ~size_t{15}};
  const size_t width = std::bit_width(bytes - 1);
  return {width + 8, size_t{1} << width};
}

}  // namespace

std::byte* PageHeap::MapPages(size_t bytes, bool may_use_reserve) {
  const size_t mapped_bytes = RoundUpToPages(sizeof(Pages) + bytes);
  if (void* start = MapOwnPages(mapped_bytes)) {
    auto* pages = new (start) Pages{nullptr, first_pages_, mapped_bytes};
    if (first_pages_ != nullptr) first_pages_->previous = pages;
    first_pages_ = pages;
    Store(mapped_bytes_, mapped_bytes_ + mapped_bytes);
    return reinterpret_cast<std::byte*>(pages + 1);
  }
  const size_t rounded = (bytes + 15) & ~size_t{15};
  if (!may_use_reserve || rounded > kReserveBytes - reserve_used_) return nullptr;
  Store(reserve_used_, reserve_used_ + rounded);
  return &reserve_[reserve_used_ - rounded];
}

void PageHeap::UnmapPages(void* start) {
  if (start >= reserve_.data() && start < reserve_.data() + kReserveBytes) return;
  Pages* pages = static_cast<Pages*>(start) - 1;
  (pages->previous != nullptr ? pages->previous->next : first_pages_) = pages->next;
  if (pages->next != nullptr) pages->next->previous = pages->previous;
  Store(mapped_bytes_, mapped_bytes_ - pages->bytes);
  SystemUnmap(pages, pages->bytes);
}

void* PageHeap::TakeFromPool(size_t total, bool may_use_reserve) {
  const SizeClass size = ClassOf(total);
  void*& spare = free_lists_[size.index];
  if (spare != nullptr) return std::exchange(spare, *static_cast<void**>(spare));
  if (size.bytes > slab_bytes_left_) {
    std::byte* slab = MapPages(kSlabBytes - sizeof(Pages), may_use_reserve);
    if (slab == nullptr) return nullptr;
    slab_next_ = slab;
    slab_bytes_left_ = kSlabBytes - sizeof(Pages);
  }
  slab_bytes_left_ -= size.bytes;
  return std::exchange(slab_next_, slab_next_ + size.bytes);
}

void* PageHeap::Allocate(size_t bytes, bool may_use_reserve) {
  if (bytes > PTRDIFF_MAX) return nullptr;
  const size_t total = sizeof(Prefix) + bytes;
  const Lock lock(mutex_);
  void* place = total > kLargestPooledBytes ? MapPages(total, may_use_reserve)
                                            : TakeFromPool(total, may_use_reserve);
  return place != nullptr ? new (place) Prefix{bytes} + 1 : nullptr;
}

size_t PageHeap::BytesOf(const void* block) { return static_cast<const Prefix*>(block)[-1].bytes; }

void PageHeap::Free(void* block) {
  if (block == nullptr) return;
  const size_t total = sizeof(Prefix) + BytesOf(block);
  void* place = static_cast<Prefix*>(block) - 1;
  const Lock lock(mutex_);
  if (total > kLargestPooledBytes) return UnmapPages(place);
  *static_cast<void**>(place) = std::exchange(free_lists_[ClassOf(total).index], place);
}

size_t PageHeap::ListMappings(std::span<AddressRange> ranges) {
  const Lock lock(mutex_);
  size_t count = 0;
  for (const Pages* pages = first_pages_; pages != nullptr; pages = pages->next, ++count) {
    const auto begin = reinterpret_cast<uintptr_t>(pages);
    if (count < ranges.size()) ranges[count] = {begin, begin + pages->bytes};
  }
  return count;
}

}  // namespace tfmon
