#include "buffer/thread_recorder.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

namespace tfmon {
namespace {

// A thread earns a larger allowance by running into the one it has, so idle threads add little to
// the uncertainty of the peaks.
constexpr int32_t kFirstAllowance = 1 << 10;
constexpr int32_t kLargestAllowance = 32 << 10;
constexpr int64_t kHeapLevelStep = 64 << 10;

bool IsDirty(const Batch& batch) {
  uint64_t any = batch.allocated | batch.freed;
  for (const uint64_t freed : batch.other_freed) any |= freed;
  return any != 0;
}

// A thread whose first allocation comes after its destructors never gives its slot up.
int64_t FindFreeSlot(Recorder& recorder) {
  Storage& storage = recorder.storage;
  const uint64_t count = storage.Count(Table::kThreads);
  for (uint64_t index = 0; index < count; ++index) {
    if (storage.At<Table::kThreads>(index).thread == 0) return static_cast<int64_t>(index);
  }
  int64_t found = -1;
  if (count == storage.Capacity(Table::kThreads)) {
    for (uint32_t index = 0; index < count; ++index) {
      const uint32_t thread = storage.At<Table::kThreads>(index).thread;
      if (syscall(SYS_tgkill, getpid(), thread, 0) == 0 || errno != ESRCH) continue;
      recorder.ReleaseSlot(index);
      found = index;
    }
  }
  return found >= 0 ? found : storage.Append<Table::kThreads>(g_closed_slot);
}

}  // namespace

void ThreadRecorder::TakeSlot(Recorder& recorder, uint32_t thread_id) {
  thread_id_ = thread_id;
  const Lock lock(recorder.ledger);
  const int64_t index = FindFreeSlot(recorder);
  if (index < 0) return;
  slot_index_ = index;
  slot_ = &recorder.storage.At<Table::kThreads>(index);
  slot_->thread = thread_id;
  slot_->allowance = kFirstAllowance;
  slot_->batch.is_steady = is_steady_ ? 1 : 0;
  recorder.AddAllowance(kFirstAllowance, 1);
}

void ThreadRecorder::GiveUpSlot(Recorder& recorder) {
  CloseQuickPath();
  AllowBatching(false);
  if (slot_ == nullptr) return;
  const Lock lock(recorder.ledger);
  recorder.ReleaseSlot(slot_index_);
  slot_ = nullptr;
  undecided_address_ = nullptr;
}

void ThreadRecorder::BecomeOnlyThread(Recorder& recorder, uint32_t thread_id) {
  thread_id_ = thread_id;
  const Lock lock(recorder.ledger);
  for (uint32_t index = 0; index < recorder.storage.Count(Table::kThreads); ++index) {
    ThreadSlot& slot = recorder.storage.At<Table::kThreads>(index);
    if (&slot == slot_) {
      slot.thread = thread_id;
    } else if (slot.thread != 0) {
      recorder.ReleaseSlot(index);
    }
  }
  PublishLocked(recorder);
}

void ThreadRecorder::AfterTransaction(Recorder& recorder) {
  const Totals& totals = recorder.header().totals;
  const Level& heap = totals.by_allocator[static_cast<size_t>(Allocator::kHeap)];
  headroom_ =
      std::min(totals.all.peak_bytes - totals.all.live_bytes, heap.peak_bytes - heap.live_bytes);
  other_freed_bytes_ = 0;
  AddLevelEvent(recorder, Allocator::kHeap, std::max(kHeapLevelStep, heap.live_bytes / 64));
}

void ThreadRecorder::AddLevelEvent(Recorder& recorder, Allocator allocator,
                                   int64_t least_change) const {
  const auto index = static_cast<size_t>(allocator);
  const int64_t live_bytes = recorder.header().totals.by_allocator[index].live_bytes;
  if (std::abs(live_bytes - recorder.levels_in_events[index]) <= least_change) return;
  recorder.levels_in_events[index] = live_bytes;
  recorder.events.AddEvent({.value = live_bytes,
                            .metadata1 = static_cast<int64_t>(index),
                            .thread = thread_id_,
                            .type = EventType::kLevel});
}

void ThreadRecorder::PublishLocked(Recorder& recorder) {
  if (slot_ != nullptr && IsDirty(slot_->batch)) Transaction(recorder.storage).Publish(slot_index_);
  AfterTransaction(recorder);
}

void ThreadRecorder::Publish(Recorder& recorder) {
  PublishAnd(recorder, [] {});
}

void ThreadRecorder::SetSteady(Recorder& recorder, bool is_steady) {
  if (is_steady == is_steady_) return;
  is_steady_ = is_steady;
  if (slot_ == nullptr) return;
  if (slot_->batch.allocated != 0) Publish(recorder);
  slot_->batch.is_steady = is_steady ? 1 : 0;
}

void ThreadRecorder::Reopen(Recorder& recorder, AccountId account) {
  const bool has_run_out = IsBatching(account);
  PublishAnd(recorder, [&] {
    if (has_run_out && slot_->allowance < kLargestAllowance) {
      recorder.AddAllowance(slot_->allowance, 0);
      slot_->allowance *= 2;
    }
    slot_->batch.account = account;
    Store(slot_->open_account, account << BlockMap::kSizeBits);
  });
  if (recorder.IsPaused()) Store(slot_->open_account, ThreadSlot::kClosed);
}

bool ThreadRecorder::CanBatch(const Recorder& recorder, Block block) const {
  return slot_ != nullptr && block.bytes <= kLargestAllowance && !recorder.GetsEvent(block.bytes) &&
         (IsBatching(block.account) ||
          recorder.storage.account(block.account).kind == AccountKind::kHeap);
}

void ThreadRecorder::CountAllocation(Recorder& recorder, const void* address, Block block) {
  if (CanBatch(recorder, block)) {
    if (IsBatching(block.account) && TallyAllocation(*slot_, block.bytes)) return;
    Reopen(recorder, block.account);
    if (IsBatching(block.account) && TallyAllocation(*slot_, block.bytes)) return;
  }
  Charge(recorder, address, block.account,
         Change::Allocation(static_cast<int64_t>(block.bytes), is_steady_));
}

bool ThreadRecorder::PutInMap(Recorder& recorder, const void* address, Block block) {
  Block displaced;
  if (!recorder.blocks.Put(address, block, displaced)) {
    recorder.storage.Note(Limitation::kBlockMapFull);
    return false;
  }
  // Its free went straight to glibc, as from a library loaded with RTLD_DEEPBIND.
  if (displaced.account != 0 && displaced.account != BlockMap::kWatched) {
    Remove(recorder, address, displaced);
  }
  return true;
}

bool ThreadRecorder::Add(Recorder& recorder, const void* address, Block block) {
  if (!PutInMap(recorder, address, block)) return false;
  CountAllocation(recorder, address, block);
  return true;
}

bool ThreadRecorder::TallyOtherFree(const Recorder& recorder, Block block) {
  Batch& batch = slot_->batch;
  const auto bytes = static_cast<int64_t>(block.bytes);
  // A new peak must be published before other accounts shrink, or their shares in it are lost.
  if (batch.high - other_freed_bytes_ > headroom_ ||
      other_freed_bytes_ + bytes > slot_->allowance ||
      Load(slot_->open_account) == ThreadSlot::kClosed) {
    return false;
  }
  for (size_t other = 0; other < Batch::kOtherAccounts; ++other) {
    uint64_t& freed = batch.other_freed[other];
    if (batch.other_accounts[other] != block.account) {
      if (freed != 0) continue;
      if (recorder.storage.account(block.account).kind != AccountKind::kHeap) return false;
      batch.other_accounts[other] = block.account;
    }
    if (IsFull(freed)) return false;
    batch.earlier_high = std::max(batch.earlier_high, batch.high);
    KeepOrder();
    batch.high = Drift(batch.allocated, batch.freed);
    other_freed_bytes_ += bytes;
    Store(freed, freed + block.bytes + Tally::kOneBlock, __ATOMIC_RELEASE);
    return true;
  }
  return false;
}

bool ThreadRecorder::TryRemoveOther(const Recorder& recorder, uint32_t& cell) {
  const Block block{cell >> BlockMap::kSizeBits, cell % BlockMap::kSmallLimit};
  if (free_slot_ != slot_ || block.account == 0 || block.account == BlockMap::kWatched ||
      block.account == slot_->batch.account || !TallyOtherFree(recorder, block)) {
    return false;
  }
  cell = 0;
  return true;
}

void ThreadRecorder::Remove(Recorder& recorder, const void* address, Block block) {
  if (slot_ != nullptr && block.bytes <= kLargestAllowance && !recorder.GetsEvent(block.bytes)) {
    if (IsBatching(block.account) ? TallyFree(*slot_, block.bytes)
                                  : TallyOtherFree(recorder, block)) {
      return;
    }
    // A thread that only frees gets a batch this way. One that allocates keeps its account.
    if (slot_->batch.allocated == 0 && CanBatch(recorder, block) && !recorder.IsPaused()) {
      CloseQuickPath();
      Reopen(recorder, block.account);
      if (IsBatching(block.account) && TallyFree(*slot_, block.bytes)) return;
    }
  }
  Charge(recorder, address, block.account, Change::Free(static_cast<int64_t>(block.bytes)));
}

void ThreadRecorder::AddBlockEvent(Recorder& recorder, const void* address, AccountId account,
                                   const Change& change, const Shape& shape) const {
  Account& charged = recorder.storage.account(account);
  const int64_t bytes = change.allocated_bytes + change.freed_bytes;
  if (charged.kind == AccountKind::kTensor && change.allocated_bytes > charged.largest_block) {
    charged.largest_block = bytes;
    charged.shape = shape;
  }
  const auto allocator = AllocatorOf(charged.kind);
  if (!allocator) return;
  const Level& level = recorder.header().totals.by_allocator[static_cast<size_t>(*allocator)];
  if (!recorder.GetsEvent(bytes)) {
    if (allocator != Allocator::kHeap) AddLevelEvent(recorder, *allocator, level.peak_bytes / 4);
    return;
  }
  recorder.levels_in_events[static_cast<size_t>(*allocator)] = level.live_bytes;
  recorder.events.AddEvent(
      {.value = level.live_bytes,
       .metadata1 = static_cast<int64_t>(reinterpret_cast<uintptr_t>(address)),
       .metadata2 = bytes,
       .subject = account,
       .thread = thread_id_,
       .type = change.allocations != 0 ? EventType::kAllocation : EventType::kDeallocation,
       .shape = Pack(shape)});
}

void ThreadRecorder::Charge(Recorder& recorder, const void* address, AccountId account,
                            const Change& change, const Shape& shape) {
  const Lock lock(recorder.ledger);
  {
    Transaction books(recorder.storage);
    if (slot_ != nullptr && IsDirty(slot_->batch)) books.Publish(slot_index_);
    books.Apply(account, change);
  }
  AddBlockEvent(recorder, address, account, change, shape);
  AfterTransaction(recorder);
}

void ThreadRecorder::Transfer(Recorder& recorder, const void* address, AccountId to,
                              const Shape& shape) {
  const Block block = recorder.blocks.Take(address);
  const auto bytes = static_cast<int64_t>(block.bytes);
  PutInMap(recorder, address, {to, block.bytes});
  PublishAnd(recorder, [&] {
    Transaction(recorder.storage).Transfer(block.account, to, bytes, is_steady_);
    AddBlockEvent(recorder, address, block.account, Change::Free(bytes), {});
    AddBlockEvent(recorder, address, to, Change::Allocation(bytes, is_steady_), shape);
    AfterTransaction(recorder);
  });
}

bool ThreadRecorder::AddUndecided(Recorder& recorder, const void* address, Block block) {
  if (slot_ == nullptr) return Add(recorder, address, block);
  if (!PutInMap(recorder, address, block)) return false;
  CloseQuickPath();
  AllowBatching(false);
  undecided_address_ = address;
  slot_->undecided.bytes = block.bytes;
  Store(slot_->undecided.account, block.account, __ATOMIC_RELEASE);
  return true;
}

void ThreadRecorder::Decide(Recorder& recorder, AccountId claimant, const Shape& shape) {
  const void* address = undecided_address_;
  undecided_address_ = nullptr;
  const Block block{claimant != 0 ? claimant : slot_->undecided.account, slot_->undecided.bytes};
  if (claimant != 0) {
    Block unclaimed;
    recorder.blocks.Put(address, block, unclaimed);
  } else if (CanBatch(recorder, block)) {
    if (!IsBatching(block.account)) Reopen(recorder, block.account);
    slot_->undecided.place_in_batch = Tally::Blocks(slot_->batch.allocated) + 1;
    KeepOrder();
    const bool is_tallied = IsBatching(block.account) && TallyAllocation(*slot_, block.bytes);
    KeepOrder();
    if (is_tallied) slot_->undecided.account = 0;
    KeepOrder();
    slot_->undecided.place_in_batch = 0;
    if (is_tallied) return;
    if (IsBatching(block.account)) Reopen(recorder, block.account);
  }
  const Change change = Change::Allocation(static_cast<int64_t>(block.bytes), is_steady_);
  const Lock lock(recorder.ledger);
  {
    Transaction books(recorder.storage);
    books.Publish(slot_index_);
    books.Apply(block.account, change);
    slot_->undecided.account = 0;
  }
  AddBlockEvent(recorder, address, block.account, change, shape);
  AfterTransaction(recorder);
}

}  // namespace tfmon
