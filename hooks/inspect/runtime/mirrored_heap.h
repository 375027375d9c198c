// A target's heap as the readers of its runtime see it, by the mirror's addresses.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "hooks/graph/partition.h"
#include "hooks/inspect/heap/breakdown.h"
#include "hooks/inspect/heap/heap_index.h"
#include "hooks/inspect/runtime/mirror.h"

namespace tfmon::inspect {

class MirroredHeap {
 public:
  MirroredHeap(Mirror& mirror, const HeapIndex& index, Claims& claims)
      : mirror_(mirror), index_(index), claims_(claims) {}

  Mirror& mirror() const { return mirror_; }

  // These give a block in use with the size that the allocator has rounded up. Any word may be
  // given.
  std::optional<LoggedBlock> BlockAt(uintptr_t word) const {
    return Mirrored(index_.BlockAt(mirror_.ToTarget(word)));
  }
  std::optional<LoggedBlock> BlockHolding(uintptr_t word) const {
    return Mirrored(index_.BlockHolding(mirror_.ToTarget(word)));
  }

  // Whether the walk saw no block in use that holds the range, as if it has been allocated since.
  bool IsNewerThanWalk(AddressRange range) const {
    const std::optional<LoggedBlock> block = BlockHolding(range.begin);
    if (block) return range.end > block->address + block->bytes;
    return !mirror_.Has(range) || index_.ranges().Contains(mirror_.ToTarget(range.begin));
  }

  // Gives the range to a part of the breakdown. Returns false if it has one already, or is not
  // there.
  bool Claim(AddressRange range, Part part, Detail detail, ModelId model) {
    const uint64_t begin = mirror_.ToTarget(range.begin);
    return !IsNewerThanWalk(range) &&
           claims_.Add({{begin, begin + range.size()}, part, detail, model});
  }
  bool IsClaimed(uintptr_t address) const { return claims_.Has(mirror_.ToTarget(address)); }

 private:
  // A request is rounded up to 16 bytes, and keeps a remainder that is too small to be a chunk.
  std::optional<LoggedBlock> Mirrored(const std::optional<HeapBlock>& block) const {
    constexpr uint32_t kMostRounding = chunk::kAlignment + chunk::kLeastBytes;
    if (!block) return std::nullopt;
    // An aligned block with a mapping of its own also keeps the room that served to align it.
    const size_t slack = block->is_mapped ? PageBytes() + 4 * kMostRounding : kMostRounding;
    return LoggedBlock{.address = mirror_.ToLocal(block->address),
                       .bytes = static_cast<size_t>(block->bytes),
                       .slack_bytes = static_cast<uint16_t>(std::min<size_t>(slack, UINT16_MAX))};
  }

  Mirror& mirror_;
  const HeapIndex& index_;
  Claims& claims_;
};

// The library's readers ask its block map for a block's size. This puts blocks there for a while.
class MappedBlocks {
 public:
  MappedBlocks() = default;
  MappedBlocks(const MappedBlocks&) = delete;
  MappedBlocks& operator=(const MappedBlocks&) = delete;
  ~MappedBlocks() {
    for (const void* address : addresses_) g_recorder.blocks.Take(address);
  }

  void Add(uintptr_t address, size_t bytes, AccountId account = kRuntimeAccount) {
    const void* start = addresses_.emplace_back(reinterpret_cast<const void*>(address));
    g_recorder.blocks.Take(start);
    g_recorder.blocks.Reassign(start, {account, bytes});
  }

 private:
  std::vector<const void*> addresses_;
};

// Counts memory that an owner holds, for the findings and remedies that go by owner.
inline void Charge(AccountId account, int64_t bytes) {
  const Lock lock(g_recorder.ledger);
  if (bytes > 0) Transaction(g_recorder.storage).Apply(account, Change::Allocation(bytes, false));
}

}  // namespace tfmon::inspect
