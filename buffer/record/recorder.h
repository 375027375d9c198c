// Everything that records one process. All zeros is its valid state before Open, so that a global
// one needs no constructor.
#pragma once

#include <cstdint>

#include "buffer/file/storage.h"
#include "buffer/history/clock.h"
#include "buffer/history/history_recorder.h"
#include "buffer/ledger/ledger.h"
#include "buffer/record/block_map.h"
#include "buffer/record/block_sampler.h"
#include "buffer/record/catalog.h"
#include "buffer/record/event_buffer.h"

namespace tfmon {

// None of its locks is held while the host's code runs.
struct Recorder {
  bool Open(uint32_t granule_shift);
  void Close();

  Header& header() const { return *storage.header; }
  bool IsPaused() const { return Load(header().is_paused) != 0; }
  bool GetsEvent(uint64_t block_bytes) const {
    return block_bytes >= event_min_bytes && events.IsEnabled();
  }

  // Once the settings are known. Blocks of `least_slow_bytes` or more never take the hot path.
  void AllowQuickPaths(uint64_t least_slow_bytes);

  // What the threads but this one are doing. The tables can move only while none is in a scope.
  enum class Others : uint8_t { kNone, kInApplication, kInScopes };
  Others OtherThreads() const;

  // The ledger must be locked for these.
  int64_t FindFreeSlot();  // -1: there is none.
  void ReclaimSlot();
  bool GiveMoreEntries(ThreadSlot& slot);              // Its entries must be empty.
  void SetAllowance(ThreadSlot& slot, int32_t bytes);  // A free slot has none.
  void ReleaseSlot(uint32_t index);
  // For each allocator whose live bytes have moved far from its last event's.
  void AddLevelEvents(uint32_t thread);
  // After the change has been applied. It also keeps a tensor's largest shape.
  void AddBlockEvent(uint32_t thread, const void* address, AccountId account, const Change& change,
                     const Shape& shape);

  Storage storage;
  Catalog catalog;
  Clock clock;
  EventBuffer events;
  uint64_t event_min_bytes = 0;
  size_t quick_bytes = 0;  // Smaller blocks may take the hot path.
  bool has_quick_frees = false;

  // Guards the accounts, the totals, the cycles, the giving out of slots, and what follows here.
  alignas(64) Mutex<LockRank::kLedger> ledger;
  int threads_with_slots = 0;
  uint32_t free_slots = 0;  // The first of a list: its index plus one.
  uint64_t looks_left = 0;  // For ReclaimSlot.
  uint32_t last_looked_at = 0;
  int64_t total_drift_bound = 0;
  std::array<int64_t, kAllocatorCount> levels_in_events{};
  alignas(64) HistoryRecorder histories;
  alignas(64) BlockSampler sampler;
  // The map is last, so that its large arrays do not spread the small members over many pages.
  alignas(64) BlockMap blocks;
};

// With the ledger locked. Others read the rank without it, to learn whether the shape is known.
inline void SetShape(Account& account, const Shape& shape) {
  account.shape.dims = shape.dims;
  Store(account.shape.rank, shape.rank);
}

// The process-wide switch. It also works on the mapped capture of another process.
void SetProcessPaused(Process& process, bool is_paused);

}  // namespace tfmon
