// What tfmon knows of one node of the XNNPACK delegate.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "buffer/format/layers.h"
#include "buffer/format/records.h"
#include "buffer/os/dense_map.h"
#include "hooks/process/monitor.h"

namespace tfmon {

// Where a block's tensors lie, and when.
struct Placement {
  int tensor = -1;  // -1: one of a delegate's own.
  int node = -1;    // That writes it; -1 for an input.
  bool is_scratch = false;
  int first_step = 0;
  int last_step = 0;
  int64_t offset = kUnknown;
  int64_t bytes = 0;
};

struct BlockPlan {
  int64_t block_bytes = 0;
  std::vector<int> steps;  // The node of each, or -1.
  std::vector<Placement> placements;
  bool is_preserved = false;  // No place is used twice.

  // To the end of the highest tensor that has a place.
  int64_t ExtentBytes() const {
    int64_t extent = 0;
    for (const Placement& placed : placements) {
      if (placed.offset != kUnknown) extent = std::max(extent, placed.offset + placed.bytes);
    }
    return extent;
  }

  // For an op that works in place: from its step on, the place is its output's. Returns the index
  // of that placement.
  size_t HandOver(size_t index, int tensor, int node, int step) {
    Placement later = placements[index];
    later.tensor = tensor;
    later.node = node;
    later.is_scratch = tensor < 0;
    if (step <= later.first_step) {
      placements[index] = later;
      return index;
    }
    later.first_step = step;
    later.last_step = std::max(later.last_step, step);
    placements[index].last_step = step - 1;
    placements.push_back(later);
    return placements.size() - 1;
  }
};

// The blocks that a delegate's kernel has allocated and not freed. They are the only memory of a
// delegate's that tfmon reads.
struct LoggedBlock {
  uintptr_t address = 0;
  size_t bytes = 0;
  AccountId account = 0;
  uint32_t order = 0;  // Within its call.
  Phase phase = Phase::kInit;
  bool is_aligned = false;
  uint16_t slack_bytes = 0;  // In a snapshot, `bytes` may exceed the request by this much.

  // Only for a block that is known to be alive.
  std::span<const uintptr_t> Words() const {
    return {reinterpret_cast<const uintptr_t*>(address), bytes / sizeof(uintptr_t)};
  }
};

class BlockLog {
 public:
  // False if there is no memory for it.
  bool Add(const LoggedBlock& block) {
    if (!HasRoomFor(blocks_.BytesToAdd(1))) return false;
    LoggedBlock& logged = blocks_[block.address];
    bytes_ += static_cast<int64_t>(block.bytes) - static_cast<int64_t>(logged.bytes);
    logged = block;
    span_ = {span_.end == 0 ? block.address : std::min(span_.begin, block.address),
             std::max(span_.end, block.address + 1)};
    return true;
  }
  void Remove(uintptr_t address) {
    const auto found = blocks_.find(address);
    if (found == blocks_.end()) return;
    bytes_ -= static_cast<int64_t>(found->second.bytes);
    blocks_.erase(address);
  }
  // After calls that were not logged.
  void RemoveFreed() {
    for (size_t index = blocks_.size(); index-- > 0;) {
      const LoggedBlock& block = blocks_.begin()[index].second;
      if (!IsAlive(block)) Remove(block.address);
    }
  }

  // `word` may be anything. Another call can have freed a block, so the block map has the last say.
  const LoggedBlock* Find(uintptr_t word) const {
    if (!span_.Contains(word) || word % sizeof(uintptr_t) != 0) return nullptr;
    const auto found = blocks_.find(word);
    return found != blocks_.end() && IsAlive(found->second) ? &found->second : nullptr;
  }

  template <class Visit>
  void ForEach(Visit visit) const {
    for (const auto& [address, block] : blocks_) {
      if (IsAlive(block)) visit(block);
    }
  }
  int64_t bytes() const { return bytes_; }

 private:
  static bool IsAlive(const LoggedBlock& block) {
    const Block known = g_recorder.blocks.Peek(reinterpret_cast<const void*>(block.address));
    return known.account == block.account && known.bytes == block.bytes;
  }

  DenseMap<uintptr_t, LoggedBlock> blocks_;
  AddressRange span_;
  int64_t bytes_ = 0;
};

// An entry of the table that XNNPACK's planner frees when it is done. There is one for each value
// and then, after TensorFlow 2.14, one for each op's scratch.
struct Usage {
  static constexpr uint32_t kNone = UINT32_MAX;

  uint32_t first_step;
  uint32_t last_step;
  size_t bytes;
  size_t offset;
  uint32_t reused_value;
  uint32_t op;
};

struct DelegatedLayer {
  int node = 0;
  std::vector<int> nodes;  // In order.
  int output = -1;
  int64_t packed_bytes = 0;
  int64_t copy_bytes = 0;
  int64_t indirection_bytes = 0;
  int64_t operator_bytes = 0;
};

// A block or a buffer that has a name in the breakdown of the RSS.
struct NamedRange {
  AddressRange range;
  Detail detail = Detail::kNone;  // With none, it is a constant of the model.
};

// A dense copy of a tensor that the model stores in another form.
struct WeightCopy {
  int tensor = 0;
  AddressRange block;  // Old delegates keep all of theirs in one.
};

// The names that reading a partition gave to its blocks. Another interpreter of the model makes the
// same blocks in the same order, so they name its blocks too, and its tables need not be read.
struct BlockNames {
  struct Name {
    size_t block_bytes = 0;
    size_t named_bytes = 0;
    Detail detail = Detail::kNone;
  };
  static uint64_t KeyOf(const LoggedBlock& block) {
    return static_cast<uint64_t>(block.phase) << 32 | block.order;
  }

  size_t node = 0;
  int64_t logged_bytes = 0;  // Of all the partition's blocks then.
  DenseMap<uint64_t, Name> names;
};

struct Partition {
  std::vector<int> replaced_nodes;
  BlockLog blocks;
  std::vector<std::vector<Usage>> freed_tables;  // Any may be the plan. The latest is last.
  // A loop's body is prepared on every step. Only inputs larger than described can say more.
  int64_t logged_input_bytes = -1;     // Of its latest logged prepare.
  int64_t described_input_bytes = -1;  // The largest that its model's layers were written for.
  bool has_skipped_prepare = false;    // Since the latest logged one.

  // The rest is read from the blocks, when someone needs it.
  bool is_read = false;
  bool is_named = false;  // Without being read.
  Unread unread = Unread::kNone;
  bool knows_copies = false;
  std::vector<WeightCopy> copies;
  std::vector<DelegatedLayer> layers;
  std::vector<int> op_nodes;  // The node of each of XNNPACK's ops, idle ones included, or -1.
  BlockPlan workspace;
  std::vector<NamedRange> named;
};

}  // namespace tfmon
