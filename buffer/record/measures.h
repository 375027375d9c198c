// Follows the blocks that are allocated between two moments, apart from all others: freeing an
// older block makes no room in a measure. Measures may nest and overlap. The ledger guards them.
#pragma once

#include <cstdint>
#include <vector>

#include "buffer/format/history.h"
#include "buffer/ledger/ledger.h"
#include "buffer/os/dense_map.h"
#include "buffer/os/sync.h"

namespace tfmon {

struct Measure {
  struct Source {
    OwnerId owner = 0;
    Allocator allocator = Allocator::kHeap;
    uint64_t line = 0;  // A PythonFrame, or 0.

    bool operator==(const Source&) const = default;
  };
  struct SourceHash {
    uint64_t operator()(const Source& source) const {
      return source.line * 31 + source.owner * kAllocatorCount +
             static_cast<uint64_t>(source.allocator);
    }
  };

  // Its bytes at the peak are brought up to date when it is next touched.
  struct Share {
    int64_t allocations = 0;
    int64_t live_bytes = 0;
    int64_t bytes_at_peak = 0;
    uint64_t peak = 0;  // The one that `bytes_at_peak` is of.
  };

  int64_t BytesAtPeakOf(const Share& share) const {
    return share.peak == peak ? share.bytes_at_peak : share.live_bytes;
  }

  uint64_t first_block = 0;  // Blocks are numbered as they come, from 1.
  uint64_t peak = 0;         // The block that made it.
  int64_t peak_bytes = 0;
  int64_t live_bytes = 0;
  int64_t live_blocks = 0;
  int64_t heap_bytes = 0;
  int64_t allocations = 0;
  uint64_t invokes = 0;
  uint64_t began_nanoseconds = 0;
  uint64_t nanoseconds = 0;
  int64_t timed_bytes = 0;  // The live bytes when the clock was last read.
  bool was_paused = false;
  bool lost_blocks = false;  // For want of memory.
  DenseMap<Source, Share, SourceHash> shares;
  History over_time{};     // Of the live bytes. A position is a microsecond.
  History over_invokes{};  // Of the heap's: arenas and tensors may grow with the input.
};

class Measures {
 public:
  // It takes no lock.
  bool AreOn() const { return Load(state_) != nullptr; }

  void Begin(Measure& measure);
  void End(Measure& measure);
  static void BringUpToDate(Measure& measure);

  // `key` is the block's address, or any other that no live block has.
  void Add(uintptr_t key, int64_t bytes, Measure::Source source);
  // False if the block is older than every measure.
  bool Remove(uintptr_t key);
  // For a block that has turned out to be a tensor or an arena.
  void Reassign(uintptr_t key, OwnerId owner, Allocator allocator);
  void OnInvokeEnded();
  void Note(bool Measure::* flaw);
  // The most of the private heap that Add can take.
  size_t BytesToAdd() const;

 private:
  struct Followed {
    uint64_t number;
    int64_t bytes;
    Measure::Source source;
  };
  struct State {
    std::vector<Measure*> open;
    DenseMap<uintptr_t, Followed> blocks;
    uint64_t latest_block = 0;
  };

  void Uncount(const Followed& block);

  State* state_ = nullptr;
};

}  // namespace tfmon
