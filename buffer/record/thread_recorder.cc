// A thread's slower ways into the accounts: using an entry, publishing, and charging under the
// lock.
#include "buffer/record/thread_recorder.h"

#include <cstdlib>
#include <utility>

namespace tfmon {
namespace {

// A thread earns a larger allowance by running into the one it has, so idle threads add little to
// the uncertainty of the peaks.
constexpr int32_t kFirstAllowance = 1 << 10;
constexpr int32_t kLargestAllowance = 32 << 10;
// A run of entries is replaced by a longer one after this many publications for want of a place.
constexpr uint32_t kConflictsToGrow = 16;
// One stamp is kept for the publication, which may declare a last peak.
constexpr uint64_t kLastStamp = PendingCounts::kStampMask - PendingCounts::kOneStamp;

constexpr auto kHeapIndex = static_cast<size_t>(Allocator::kHeap);

// A thread publishes long before it has drifted this far.
int32_t RoomBelowPeak(const Level& level) {
  return static_cast<int32_t>(std::min<int64_t>(level.peak_bytes - level.live_bytes, 1 << 30));
}

}  // namespace

[[gnu::always_inline]] inline void ThreadRecorder::SetWindow(int32_t heap_drift) {
  const int32_t others = other_drifts_[1] + other_drifts_[2];
  const int32_t highest = allowance_ - std::max(others, 0);
  const int32_t lowest = -allowance_ - std::min(others, 0);
  ceiling_ = std::min({highest, heap_drift_at_peak_, total_drift_at_peak_ - others});
  room_ = ceiling_ - heap_drift;
  least_room_ = ceiling_ - highest;
  window_ = std::max(ceiling_ - lowest, 0);
}

void ThreadRecorder::PointAtEntries(const Recorder& recorder) {
  entries_ = EntriesOf(recorder.storage, *slot_);
  KeepOrder();
  offset_mask_ = (slot_->entry_count - 1) * sizeof(PendingCounts);
}

void ThreadRecorder::TakeSlot(Recorder& recorder, uint32_t thread_id) {
  thread_id_ = thread_id;
  const Lock lock(recorder.ledger);
  const int64_t index = recorder.FindFreeSlot();
  if (index < 0) return;
  slot_index_ = index;
  slot_ = &recorder.storage.At<Table::kThreads>(index);
  TFMON_CHECK(slot_->thread == 0 && slot_->undecided.account == 0);
  slot_->thread = thread_id;
  slot_->is_steady = is_steady_ ? 1 : 0;
  recorder.SetAllowance(*slot_, allowance_ = kFirstAllowance);
  recorder.histories.pending.OnSlotTaken(recorder.storage, slot_index_);
  PointAtEntries(recorder);
  other_drifts_ = {};
  total_drift_at_peak_ = heap_drift_at_peak_ = 0;
  SetWindow(0);
  CopyStamp();
  Clear(kHasNoSlot);
}

void ThreadRecorder::GiveUpSlot(Recorder& recorder) {
  if (slot_ == nullptr) return;
  Set(kHasNoSlot);
  Clear(kHasUndecidedBlock);
  const Lock lock(recorder.ledger);
  recorder.ReleaseSlot(slot_index_);
  slot_ = nullptr;
  offset_mask_ = 0;
  KeepOrder();
  entries_ = &no_entry_;
}

void ThreadRecorder::BecomeOnlyThread(Recorder& recorder, uint32_t thread_id) {
  thread_id_ = thread_id;
  const Lock lock(recorder.ledger);
  for (uint32_t index = 0; index < recorder.storage.Count(Table::kThreads); ++index) {
    ThreadSlot& slot = recorder.storage.At<Table::kThreads>(index);
    if (&slot == slot_) {
      slot.thread = thread_id;
    } else if (slot.thread != 0) {
      recorder.storage.Note(Limitation::kForkedAmongThreads);
      recorder.ReleaseSlot(index);
    }
  }
  PublishPending(recorder);
  AfterTransaction(recorder);
  TFMON_CHECK(AccountsAgree(recorder.storage));
}

void ThreadRecorder::CopyStamp() {
  gate_ = (gate_ & ~PendingCounts::kStampMask) | (slot_->peak & PendingCounts::kStampMask);
}

// A free must not come before the peak that the allocations before it have made. False if the
// thread has run out of stamps.
bool ThreadRecorder::TryDeclarePeaks() {
  if (room_ >= 0) return true;
  const int32_t heap_drift = ceiling_ - room_;
  const int32_t total_drift = heap_drift + other_drifts_[1] + other_drifts_[2];
  if (total_drift > total_drift_at_peak_) {
    if (slot_->peak >= kLastStamp) return false;
    slot_->DeclarePeak();
    CopyStamp();
    total_drift_at_peak_ = total_drift;
  }
  if (heap_drift > heap_drift_at_peak_)
    Store(slot_->highs[kHeapIndex], heap_drift_at_peak_ = heap_drift);
  KeepOrder();
  SetWindow(heap_drift);
  return true;
}

// Makes the account's entry current. Null if that takes the lock, or the account has no entry.
[[gnu::always_inline]] inline PendingCounts* ThreadRecorder::TryUseEntry(Recorder& recorder,
                                                                         AccountId account) {
  PendingCounts& entry = EntryOf(TagOf(account));
  uint64_t key = Load(entry.key);
  if (((key ^ gate_ ^ TagOf(account)) &
       ~(PendingCounts::kAllocatorMask | GateBitsOf(kAnyReason))) == 0)
    return &entry;
  if (Load(slot_->is_listed) == 0) [[unlikely]]
    return nullptr;
  const uint64_t stamp = key & PendingCounts::kStampMask;
  if (AccountIn(key) != account) [[unlikely]] {
    const AccountKind kind = recorder.storage.account(account).kind;
    if (stamp != 0 || !HasPendingCounts(kind)) return nullptr;
    key = PendingCounts::KeyOf(account, AllocatorOf(kind).value_or(Allocator::kHeap));
  }
  const uint64_t latest_stamp = slot_->peak & PendingCounts::kStampMask;
  if (stamp != latest_stamp) {
    if (stamp == 0) slot_->MarkUsed(&entry - entries_);
    Store(entry.at_peak, entry.Drift());
  }
  const bool is_slow = !Load(recorder.has_quick_frees);
  key &= ~(PendingCounts::kStampMask | PendingCounts::kSlowBit);
  KeepOrder();
  Store(entry.key, key | latest_stamp | (is_slow ? PendingCounts::kSlowBit : 0), __ATOMIC_RELEASE);
  KeepOrder();
  return &entry;
}

[[gnu::noinline]] void ThreadRecorder::MakeRoomFor(Recorder& recorder, AccountId account) {
  const bool is_conflict = EntryOf(TagOf(account)).account() != account;
  PublishAnd(recorder, [&] {
    if (!is_conflict || ++slot_->conflicts < kConflictsToGrow) return;
    slot_->conflicts = 0;
    if (recorder.GiveMoreEntries(*slot_)) PointAtEntries(recorder);
  });
}

bool ThreadRecorder::MayTally(const Recorder& recorder, Block block) const {
  return block.bytes <= kLargestAllowance && !recorder.GetsEvent(block.bytes) &&
         !recorder.blocks.IsFrozen() && slot_ != nullptr;
}

// Null if the block must be charged under the ledger's lock.
[[gnu::always_inline]] inline PendingCounts* ThreadRecorder::UseEntry(Recorder& recorder,
                                                                      Block block) {
  if (!MayTally(recorder, block)) return nullptr;
  if (PendingCounts* entry = TryUseEntry(recorder, block.account)) [[likely]]
    return entry;
  if (!HasPendingCounts(recorder.storage.account(block.account).kind)) return nullptr;
  MakeRoomFor(recorder, block.account);
  return TryUseEntry(recorder, block.account);
}

// Tensors and arenas move the window in which the heap may drift.
Tallied ThreadRecorder::MoveOtherAllocator(size_t allocator, int32_t bytes) {
  const int32_t heap_drift = ceiling_ - room_;
  const int32_t drift = other_drifts_[allocator] += bytes;
  if (drift > slot_->highs[allocator]) Store(slot_->highs[allocator], drift);
  SetWindow(heap_drift);
  const int32_t others = other_drifts_[1] + other_drifts_[2];
  return std::max({std::abs(drift), std::abs(others), std::abs(others + heap_drift)}) > allowance_
             ? Tallied::kOverAllowance
             : Tallied::kYes;
}

[[gnu::always_inline]] inline Tallied ThreadRecorder::AddToEntry(PendingCounts& entry,
                                                                 size_t bytes) {
  const size_t allocator = entry.allocator();
  if (allocator == kHeapIndex) [[likely]]
    return TallyAllocation(entry, bytes) == Tallied::kYes ? Tallied::kYes : NoteRise(entry, bytes);
  Store(entry.allocated, entry.allocated + bytes + Tally::kOneBlock);
  KeepOrder();
  const Tallied sums = MoveOtherAllocator(allocator, static_cast<int32_t>(bytes));
  return std::max(sums, NoteRise(entry, bytes));
}

// The peaks have been declared.
[[gnu::always_inline]] inline Tallied ThreadRecorder::RemoveFromEntry(PendingCounts& entry,
                                                                      size_t bytes) {
  const size_t allocator = entry.allocator();
  Tallied tallied = TallyFree(entry, bytes);
  if (allocator != kHeapIndex) [[unlikely]] {
    room_ -= static_cast<int32_t>(bytes);
    tallied = std::max(tallied, MoveOtherAllocator(allocator, -static_cast<int32_t>(bytes)));
  }
  return room_ > static_cast<int32_t>(window_) ? Tallied::kOverAllowance : tallied;
}

Tallied ThreadRecorder::AddSmall(Recorder& recorder, uint32_t& cell, Block block) {
  PendingCounts* entry = TryUseEntry(recorder, block.account);
  if (entry == nullptr) return Tallied::kNo;
  cell = CellValueOf(block);
  return AddToEntry(*entry, block.bytes);
}

Tallied ThreadRecorder::RemoveSmall(Recorder& recorder, uint32_t& cell) {
  const AccountId account = AccountIn(cell);
  const size_t bytes = cell % BlockMap::kSmallLimit;
  if (Has(kHasNoSlot | kHasUndecidedBlock | kInsideTfmon | kFreesObserved) || account == 0 ||
      account == BlockMap::kWatched || !Load(recorder.has_quick_frees) || !TryDeclarePeaks())
    return Tallied::kNo;
  PendingCounts* entry = TryUseEntry(recorder, account);
  if (entry == nullptr) return Tallied::kNo;
  cell = CellPage::kEmpty;
  return RemoveFromEntry(*entry, bytes);
}

void ThreadRecorder::PublishPending(Recorder& recorder) {
  if (slot_ == nullptr) return;
  if (HasUnpublished()) PublishSlot(recorder.storage, slot_index_);
  recorder.histories.pending.OnPublished(recorder.storage, slot_index_, *slot_);
  CopyStamp();
}

// The thread's entries are empty.
void ThreadRecorder::AfterTransaction(Recorder& recorder) {
  const Totals& totals = recorder.header().totals;
  recorder.ledger.CheckHeld();
  TFMON_CHECK(recorder.header().journal.version % 2 == 0 && TotalsAgree(totals));
  TFMON_CHECK(totals.all.live_bytes <= totals.all.peak_bytes);
  total_drift_at_peak_ = RoomBelowPeak(totals.all);
  heap_drift_at_peak_ = RoomBelowPeak(totals.by_allocator[kHeapIndex]);
  other_drifts_ = {};
  SetWindow(0);
  recorder.AddLevelEvents(thread_id_);
  if (!is_steady_) recorder.histories.OnChange();
  recorder.sampler.CatchUp(sampling_, recorder.histories.growth_counts(), totals.all.peak_bytes);
}

void ThreadRecorder::Publish(Recorder& recorder) {
  PublishAnd(recorder, [] {});
}

void ThreadRecorder::Flush(Recorder& recorder) {
  PublishAnd(recorder, [&] {
    if (slot_ == nullptr || allowance_ == kLargestAllowance) return;
    recorder.SetAllowance(*slot_, allowance_ *= 2);
    SetWindow(0);
  });
}

void ThreadRecorder::SetSteady(Recorder& recorder, bool is_steady) {
  if (is_steady == is_steady_) return;
  is_steady_ = is_steady;
  if (slot_ == nullptr) return;
  if (HasUnpublished()) Publish(recorder);
  slot_->is_steady = is_steady ? 1 : 0;
}

bool ThreadRecorder::PutInMap(Recorder& recorder, const void* address, Block block) {
  Block displaced;
  if (!recorder.blocks.Put(address, block, displaced)) {
    recorder.storage.Note(Limitation::kBlockMapFull);
    return false;
  }
  // A displaced block's free went straight to glibc, as from a library loaded with RTLD_DEEPBIND.
  if (displaced.account != 0 && displaced.account != BlockMap::kWatched) {
    Remove(recorder, address, displaced);
  }
  return true;
}

bool ThreadRecorder::Add(Recorder& recorder, const void* address, Block block) {
  if (!PutInMap(recorder, address, block)) return false;
  Count(recorder, address, block);
  return true;
}

void ThreadRecorder::Count(Recorder& recorder, const void* address, Block block) {
  if (PendingCounts* entry = UseEntry(recorder, block)) {
    if (AddToEntry(*entry, block.bytes) == Tallied::kOverAllowance) Flush(recorder);
  } else {
    Charge(recorder, address, block.account,
           Change::Allocation(static_cast<int64_t>(block.bytes), is_steady_));
  }
}

void ThreadRecorder::Remove(Recorder& recorder, const void* address, Block block) {
  PendingCounts* entry =
      MayTally(recorder, block) && TryDeclarePeaks() ? UseEntry(recorder, block) : nullptr;
  if (entry == nullptr) {
    Charge(recorder, address, block.account, Change::Free(static_cast<int64_t>(block.bytes)));
  } else if (RemoveFromEntry(*entry, block.bytes) == Tallied::kOverAllowance) {
    Flush(recorder);
  }
}

// Every large block comes this way, so its calls are inlined.
[[gnu::flatten]] void ThreadRecorder::Charge(Recorder& recorder, const void* address,
                                             AccountId account, const Change& change,
                                             const Shape& shape) {
  const Lock lock(recorder.ledger);
  PublishPending(recorder);
  Transaction(recorder.storage).Apply(account, change);
  recorder.AddBlockEvent(thread_id_, address, account, change, shape);
  AfterTransaction(recorder);
}

void ThreadRecorder::Transfer(Recorder& recorder, const void* address, AccountId to,
                              const Shape& shape) {
  const Block block = recorder.blocks.Take(address);
  const auto bytes = static_cast<int64_t>(block.bytes);
  PutInMap(recorder, address, {to, block.bytes});
  const Lock lock(recorder.ledger);
  PublishPending(recorder);
  Transaction(recorder.storage).Transfer(block.account, to, bytes, is_steady_);
  recorder.AddBlockEvent(thread_id_, address, block.account, Change::Free(bytes), {});
  recorder.AddBlockEvent(thread_id_, address, to, Change::Allocation(bytes, is_steady_), shape);
  AfterTransaction(recorder);
}

bool ThreadRecorder::AddUndecided(Recorder& recorder, const void* address, Block block) {
  if (slot_ == nullptr) return Add(recorder, address, block);
  if (!PutInMap(recorder, address, block)) return false;
  ShowUndecided(address, block);
  return true;
}

bool ThreadRecorder::TryDecide(Recorder& recorder, AccountId claimant) {
  UndecidedBlock& undecided = slot_->undecided;
  const Block block{claimant != 0 ? claimant : undecided.account, undecided.bytes};
  if (claimant != 0) {
    const Account& account = recorder.storage.account(claimant);
    if (account.kind == AccountKind::kTensor &&
        static_cast<int64_t>(block.bytes) > Load(account.largest_block))
      return false;
  }
  PendingCounts* entry = UseEntry(recorder, block);
  if (entry == nullptr) return false;
  if (claimant != 0) recorder.blocks.Reassign(undecided_address_, block);
  slot_->decided_account = block.account;
  KeepOrder();
  undecided.place_in_entry = Tally::Blocks(entry->allocated) + 1;
  KeepOrder();
  const Tallied tallied = AddToEntry(*entry, block.bytes);
  KeepOrder();
  undecided.account = 0;
  KeepOrder();
  undecided.place_in_entry = 0;
  undecided_address_ = nullptr;
  Clear(kHasUndecidedBlock);
  if (tallied == Tallied::kOverAllowance) Flush(recorder);
  return true;
}

void ThreadRecorder::Decide(Recorder& recorder, AccountId claimant, const Shape& shape) {
  if (TryDecide(recorder, claimant)) return;
  const void* address = std::exchange(undecided_address_, nullptr);
  Clear(kHasUndecidedBlock);
  const Block block{claimant != 0 ? claimant : slot_->undecided.account, slot_->undecided.bytes};
  if (claimant != 0) recorder.blocks.Reassign(address, block);
  const Change change = Change::Allocation(static_cast<int64_t>(block.bytes), is_steady_);
  const Lock lock(recorder.ledger);
  PublishPending(recorder);
  Transaction(recorder.storage).ChargeUndecided(slot_index_, block.account);
  recorder.AddBlockEvent(thread_id_, address, block.account, change, shape);
  AfterTransaction(recorder);
}

}  // namespace tfmon
