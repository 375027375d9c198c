// What the process's threads share: slots, and the events of blocks.
#include "buffer/record/recorder.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <utility>

namespace tfmon {
namespace {

constexpr int64_t kHeapLevelStep = 64 << 10;
constexpr uint64_t kLooksPerThread = 2;
constexpr uint32_t kFirstEntries = 16;

// A thread's drift can swing from one end of its allowance to the other. The hot path notices the
// lower end a free late, and no free within an entry's allowance is larger than twice that.
int64_t DriftBoundOf(int64_t allowance) {
  return allowance + std::max(allowance, std::min<int64_t>(2 * allowance, BlockMap::kSmallLimit));
}

void AddLevelEvent(Recorder& recorder, uint32_t thread, size_t allocator) {
  const int64_t bytes = recorder.header().totals.by_allocator[allocator].live_bytes;
  recorder.levels_in_events[allocator] = bytes;
  recorder.events.AddEvent({.value = bytes,
                            .metadata1 = static_cast<int64_t>(allocator),
                            .thread = thread,
                            .type = EventType::kLevel});
}

}  // namespace

bool Recorder::Open(uint32_t granule_shift) {
  if (!storage.Open()) return false;
  clock.Start(header());
  catalog.Open(storage);
  histories.Open(storage, clock);
  blocks.Open(granule_shift);
  return true;
}

void Recorder::Close() {
  blocks.Close();
  histories.pending.Close();
  catalog.Close();
  storage.Close();
}

void Recorder::AllowQuickPaths(uint64_t least_slow_bytes) {
  if (events.IsEnabled()) least_slow_bytes = std::min(least_slow_bytes, event_min_bytes);
  Store(quick_bytes, std::min<uint64_t>(least_slow_bytes, BlockMap::kSmallLimit));
  Store(has_quick_frees, !GetsEvent(BlockMap::kSmallLimit - 1));
}

Recorder::Others Recorder::OtherThreads() const {
  const auto self = static_cast<uint32_t>(syscall(SYS_gettid));
  Others others = Others::kNone;
  for (uint64_t index = 0; index < storage.Count(Table::kThreads); ++index) {
    const ThreadSlot& slot = storage.At<Table::kThreads>(index);
    const uint32_t thread = Load(slot.thread);
    if (thread == 0 || thread == self) continue;
    if (Load(slot.running.owner) != kApplicationOwner) return Others::kInScopes;
    others = Others::kInApplication;
  }
  return others;
}

// A thread whose first allocation comes after its destructors never gives its slot up. Each look
// costs a system call, so they are rationed, and go on where the last one stopped.
void Recorder::ReclaimSlot() {
  const uint64_t count = storage.Count(Table::kThreads);
  const pid_t process = getpid();
  while (looks_left != 0 && free_slots == 0) {
    --looks_left;
    last_looked_at = (last_looked_at + 1) % count;
    const uint32_t thread = storage.At<Table::kThreads>(last_looked_at).thread;
    if (syscall(SYS_tgkill, process, thread, 0) != 0 && errno == ESRCH) ReleaseSlot(last_looked_at);
  }
}

int64_t Recorder::FindFreeSlot() {
  ledger.CheckHeld();
  const uint64_t count = storage.Count(Table::kThreads);
  looks_left = std::min(looks_left + kLooksPerThread, count);
  if (free_slots == 0 && count == storage.Capacity(Table::kThreads)) ReclaimSlot();
  if (free_slots == 0) {
    // The new slot is no temporary, because the thread's stack may be tiny.
    static constinit ThreadSlot added{};
    added.peak = PendingCounts::kOneStamp;
    added.entry_count = 0;
    if (count == SpecOf(Table::kThreads).max_items || !GiveMoreEntries(added)) return -1;
    return storage.Append<Table::kThreads>(added);
  }
  const uint32_t index = free_slots - 1;
  free_slots = storage.At<Table::kThreads>(index).next_free;
  return index;
}

// The shorter run is left behind. All of a slot's earlier runs are a third of its present one.
bool Recorder::GiveMoreEntries(ThreadSlot& slot) {
  const uint32_t count = std::max(kFirstEntries, 4 * slot.entry_count);
  if (count > ThreadSlot::kMostEntries) return false;
  const int64_t first = storage.AppendRun<Table::kPending>(count, [&](PendingCounts* entries) {
    std::fill_n(entries, count, PendingCounts{.key = PendingCounts::kMarkBit});
  });
  if (first < 0) return false;
  slot.first_entry = first;
  KeepOrder();
  slot.entry_count = count;
  return true;
}

void Recorder::SetAllowance(ThreadSlot& slot, int32_t bytes) {
  threads_with_slots += (bytes != 0 ? 1 : 0) - (slot.allowance != 0 ? 1 : 0);
  total_drift_bound += DriftBoundOf(bytes) - DriftBoundOf(std::exchange(slot.allowance, bytes));
  TFMON_CHECK(threads_with_slots >= 0 && (total_drift_bound > 0) == (threads_with_slots > 0));
  if (threads_with_slots > 1)
    header().peak_uncertainty_bytes = std::max(header().peak_uncertainty_bytes, total_drift_bound);
}

void Recorder::ReleaseSlot(uint32_t index) {
  ThreadSlot& slot = storage.At<Table::kThreads>(index);
  ledger.CheckHeld();
  TFMON_CHECK(slot.thread != 0);
  SettleSlot(storage, index);
  histories.pending.OnPublished(storage, index, slot);
  SetAllowance(slot, 0);
  slot.requested_bytes = 0;
  slot.moving_account = 0;
  slot.running = {};
  slot.thread = 0;
  slot.next_free = std::exchange(free_slots, index + 1);
}

void Recorder::AddLevelEvents(uint32_t thread) {
  for (size_t index = 0; index < kAllocatorCount; ++index) {
    const Level& level = header().totals.by_allocator[index];
    const int64_t least_change = static_cast<Allocator>(index) == Allocator::kHeap
                                     ? std::max(kHeapLevelStep, level.live_bytes / 64)
                                     : level.peak_bytes / 4;
    if (std::abs(level.live_bytes - levels_in_events[index]) > least_change)
      AddLevelEvent(*this, thread, index);
  }
}

void Recorder::AddBlockEvent(uint32_t thread, const void* address, AccountId account,
                             const Change& change, const Shape& shape) {
  Account& charged = storage.account(account);
  const int64_t bytes = change.allocated_bytes + change.freed_bytes;
  if (charged.kind == AccountKind::kTensor && change.allocated_bytes > charged.largest_block) {
    Store(charged.largest_block, bytes);
    SetShape(charged, shape);
  }
  const auto allocator = AllocatorOf(charged.kind);
  if (!allocator || !GetsEvent(bytes)) return;
  const auto index = static_cast<size_t>(*allocator);
  levels_in_events[index] = header().totals.by_allocator[index].live_bytes;
  events.AddEvent(
      {.value = levels_in_events[index],
       .metadata1 = static_cast<int64_t>(reinterpret_cast<uintptr_t>(address)),
       .metadata2 = bytes,
       .subject = account,
       .thread = thread,
       .type = change.allocations != 0 ? EventType::kAllocation : EventType::kDeallocation,
       .shape = shape.rank < 0 ? PackedShape{} : Pack(shape)});
}

void SetProcessPaused(Process& process, bool is_paused) {
  if (is_paused) {
    __atomic_fetch_or(&process.limitations, BitOf(Limitation::kWasPaused), __ATOMIC_RELAXED);
  }
  Store(process.is_paused, is_paused ? 1 : 0, __ATOMIC_SEQ_CST);
}

}  // namespace tfmon
