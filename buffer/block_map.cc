#include "buffer/block_map.h"

#include <sys/mman.h>

namespace tfmon {

void BlockMap::Open(uint32_t granule_shift) {
  granule_shift_ = granule_shift;
  SetKeptAcrossFork(false);
  Store(directory_.is_open, true);
}

void BlockMap::Close() {
  Store(directory_.is_open, false);
  for (size_t index = 0; index < span_count_; ++index) {
    Entry& entry = directory_.entries[used_entries_[index]];
    SystemUnmap(LeafOf(entry), LeafBytes());
    entry = {};
  }
  span_count_ = 0;
  SetKeptAcrossFork(true);
}

void BlockMap::SetKeptAcrossFork(bool is_kept) {
  const uintptr_t begin = reinterpret_cast<uintptr_t>(&directory_.is_open) & -PageBytes();
  const uintptr_t end = RoundUpToPages(reinterpret_cast<uintptr_t>(&directory_.margin_after));
  madvise(reinterpret_cast<void*>(begin), end - begin, is_kept ? MADV_KEEPONFORK : MADV_WIPEONFORK);
}

const BlockMap::Entry* BlockMap::Find(uintptr_t address) const {
  const uintptr_t key = KeyOf(address);
  for (uintptr_t place = key;; ++place) {
    const Entry& entry = directory_.entries[place % kEntries];
    const uintptr_t found = Load(entry.key, __ATOMIC_ACQUIRE);
    if (found == key) return &entry;
    if (found == 0) return nullptr;
  }
}

const BlockMap::Entry* BlockMap::AddSpan(uintptr_t address) {
  const Lock lock(mutex_);
  if (const Entry* entry = Find(address)) return entry;
  // One entry stays empty, to end every search.
  if (span_count_ + 1 == kEntries) return nullptr;
  const auto leaf = reinterpret_cast<uintptr_t>(MapOwnPages(LeafBytes()));
  if (leaf == 0) return nullptr;
  size_t place = KeyOf(address) % kEntries;
  while (directory_.entries[place].key != 0) place = (place + 1) % kEntries;
  Entry& entry = directory_.entries[place];
  entry.cells = leaf + kLargeBytes - ((address & -kSpanBytes) >> granule_shift_) * 4;
  Store(entry.key, KeyOf(address), __ATOMIC_RELEASE);
  used_entries_[span_count_] = place;
  Store(span_count_, span_count_ + 1, __ATOMIC_RELEASE);
  return &entry;
}

Block BlockMap::Read(const Entry& entry, uintptr_t address) const {
  // The large record first: reading a large block's cell would fault in a page for nothing.
  const Large& large = LargeOf(entry, address);
  const uint32_t tag = Load(large.tag, __ATOMIC_ACQUIRE);
  if (tag != 0 && tag % kSmallLimit == address % kSmallLimit) {
    return {tag >> kSizeBits, Load(large.bytes)};
  }
  const uint32_t cell = *CellOf(entry, address);
  return {cell >> kSizeBits, cell % kSmallLimit};
}

bool BlockMap::Put(const void* address, Block block, Block& displaced) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  const Entry* entry = Find(start);
  if (entry == nullptr) entry = AddSpan(start);
  if (entry == nullptr) return false;
  if (block.bytes < kSmallLimit) {
    uint32_t& cell = *CellOf(*entry, start);
    displaced = {cell >> kSizeBits, cell % kSmallLimit};
    cell = block.account << kSizeBits | block.bytes;
    return true;
  }
  Large& large = LargeOf(*entry, start);
  displaced = {Load(large.tag) >> kSizeBits, Load(large.bytes)};
  Store(large.bytes, block.bytes);
  Store(large.tag, block.account << kSizeBits | start % kSmallLimit, __ATOMIC_RELEASE);
  return true;
}

Block BlockMap::Peek(const void* address) const {
  const auto start = reinterpret_cast<uintptr_t>(address);
  const Entry* entry = Find(start);
  return entry != nullptr ? Read(*entry, start) : Block{};
}

Block BlockMap::Take(const void* address) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  const Entry* entry = Find(start);
  if (entry == nullptr) return {};
  const Block block = Read(*entry, start);
  if (block.bytes >= kSmallLimit) {
    Store(LargeOf(*entry, start).tag, 0, __ATOMIC_RELEASE);
  } else if (block.account != 0) {
    *CellOf(*entry, start) = 0;
  }
  return block;
}

bool BlockMap::Owns(uintptr_t address) const {
  for (size_t index = 0; index < Load(span_count_, __ATOMIC_ACQUIRE); ++index) {
    const Large* leaf = LeafOf(directory_.entries[used_entries_[index]]);
    if (address - reinterpret_cast<uintptr_t>(leaf) < LeafBytes()) return true;
  }
  return false;
}

}  // namespace tfmon
