#include "hooks/inspect/heap/heap_index.h"

#include <algorithm>

namespace tfmon::inspect {

bool HeapIndex::HasSmallBlockAt(uint64_t address) const {
  const auto bitmap = bitmaps_.find(address / kBitmapSpan);
  if (bitmap == bitmaps_.end() || address % chunk::kAlignment != 0) return false;
  const uint64_t bit = address % kBitmapSpan / chunk::kAlignment;
  return (bitmap->second[bit / 64] >> bit % 64 & 1) != 0;
}

void HeapIndex::FlipBitOf(uint64_t address) {
  auto& [key, bitmap] = latest_bitmap_;
  if (bitmap == nullptr || key != address / kBitmapSpan) {
    key = address / kBitmapSpan;
    bitmap = &bitmaps_[key];
  }
  const uint64_t bit = address % kBitmapSpan / chunk::kAlignment;
  (*bitmap)[bit / 64] ^= uint64_t{1} << bit % 64;
}

std::optional<HeapBlock> HeapIndex::BlockAt(uint64_t address) const {
  if (HasSmallBlockAt(address)) {
    const uint64_t size =
        target_.Read<uint64_t>(address - sizeof size).value_or(0) & ~chunk::kFlags;
    if (size < chunk::kLeastBytes || size > kSmallLimit) return std::nullopt;
    return HeapBlock{address, size - chunk::kOverheadBytes};
  }
  const auto found = std::ranges::lower_bound(large_blocks_, address, {}, &HeapBlock::address);
  if (found == large_blocks_.end() || found->address != address) return std::nullopt;
  return *found;
}

std::optional<HeapBlock> HeapIndex::BlockHolding(uint64_t address) const {
  if (!ranges_.Contains(address)) return std::nullopt;
  const auto after = std::ranges::upper_bound(large_blocks_, address, {}, &HeapBlock::address);
  if (after != large_blocks_.begin() && std::prev(after)->range().Contains(address))
    return *std::prev(after);
  for (uint64_t start = address & -chunk::kAlignment; address - start < kSmallLimit;
       start -= chunk::kAlignment) {
    if (!HasSmallBlockAt(start)) continue;
    const std::optional<HeapBlock> block = BlockAt(start);
    return block && block->range().Contains(address) ? block : std::nullopt;
  }
  return std::nullopt;
}

PartBytes HeapIndex::used() const {
  int64_t resident = 0;
  for (const Range& range : ranges_.All()) resident += target_.resident().BytesIn(range);
  return {std::max<int64_t>(resident - free_.resident - overhead_.resident, 0), used_bytes_};
}

std::map<uint64_t, int64_t> HeapIndex::CountsBySize() const {
  std::map<uint64_t, int64_t> counts;
  for (size_t index = 0; index < small_counts_.size(); ++index) {
    if (small_counts_[index] != 0) counts[index * chunk::kOverheadBytes] = small_counts_[index];
  }
  for (const HeapBlock& block : large_blocks_) ++counts[block.bytes];
  return counts;
}

void HeapIndex::AddBlock(const HeapBlock& block) {
  used_bytes_ += static_cast<int64_t>(block.bytes);
  overhead_.resident += chunk::kOverheadBytes;
  overhead_.reserved += chunk::kOverheadBytes;
  if (block.bytes >= kSmallLimit || block.is_mapped) return large_blocks_.push_back(block);
  ++small_counts_[block.bytes / chunk::kOverheadBytes];
  FlipBitOf(block.address);
}

void HeapIndex::AddFree(Range range) {
  free_.resident += target_.resident().BytesIn(range);
  free_.reserved += range.size();
}

void HeapIndex::Release(const HeapBlock& block) {
  int64_t& count = small_counts_.at(block.bytes / chunk::kOverheadBytes);
  if (count == 0 || !HasSmallBlockAt(block.address)) return;
  --count;
  FlipBitOf(block.address);
  used_bytes_ -= static_cast<int64_t>(block.bytes);
  overhead_.resident -= chunk::kOverheadBytes;
  overhead_.reserved -= chunk::kOverheadBytes;
  AddFree({block.address - chunk::kOverheadBytes, block.address + block.bytes});
}

}  // namespace tfmon::inspect
