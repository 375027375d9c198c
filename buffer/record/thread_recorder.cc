// A thread's slow paths: taking a slot, publishing its counts, and charging under the lock.
#include "buffer/record/thread_recorder.h"

#include <cstdlib>
#include <utility>

#include "buffer/ledger/invariants.h"

namespace tfmon {
namespace {

// A thread earns a larger allowance by running into the one it has, so idle threads add little to
// the uncertainty of the peaks.
constexpr int32_t kFirstAllowance = 1 << 10;
constexpr int32_t kLargestAllowance = 32 << 10;

}  // namespace

void ThreadRecorder::TakeSlot(Recorder& recorder, uint32_t thread_id) {
  thread_id_ = thread_id;
  const Lock lock(recorder.ledger);
  const int64_t index = recorder.FindFreeSlot();
  if (index < 0) return;
  slot_index_ = index;
  slot_ = &recorder.storage.At<Table::kThreads>(index);
  TFMON_CHECK(slot_->thread == 0 && slot_->undecided.account == 0);
  slot_->thread = thread_id;
  slot_->allowance = allowance_ = kFirstAllowance;
  slot_->is_steady = is_steady_ ? 1 : 0;
  open_ = &slot_->pending[slot_->open_entry];
  recorder.AddAllowance(kFirstAllowance, 1);
}

void ThreadRecorder::GiveUpSlot(Recorder& recorder) {
  CloseQuickPath();
  free_tag_ = cell_tag_ = kNoTag;
  if (slot_ == nullptr) return;
  const Lock lock(recorder.ledger);
  recorder.ReleaseSlot(slot_index_);
  slot_ = nullptr;
  undecided_address_ = nullptr;
  changed_entries_ = 0;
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

void ThreadRecorder::PublishPending(Recorder& recorder) {
  if (!HasUnpublished()) return;
  PublishSlot(recorder.storage, slot_index_, std::exchange(changed_entries_, 0));
  spread_ = 0;
}

void ThreadRecorder::AfterTransaction(Recorder& recorder) {
  const Totals& totals = recorder.header().totals;
  recorder.ledger.CheckHeld();
  TFMON_CHECK(recorder.header().journal.version % 2 == 0 && TotalsAgree(totals));
  TFMON_CHECK(totals.all.live_bytes <= totals.all.peak_bytes);
  total_room_ = totals.all.peak_bytes - totals.all.live_bytes;
  for (size_t index = 0; index < kAllocatorCount; ++index) {
    rooms_[index] = totals.by_allocator[index].peak_bytes - totals.by_allocator[index].live_bytes;
  }
  recorder.AddLevelEvents(thread_id_);
  if (!is_steady_) recorder.histories.OnChange();
}

void ThreadRecorder::Publish(Recorder& recorder) {
  PublishAnd(recorder, [] {});
}

void ThreadRecorder::Flush(Recorder& recorder) {
  PublishAnd(recorder, [&] {
    if (slot_ == nullptr || allowance_ == kLargestAllowance) return;
    recorder.AddAllowance(allowance_, 0);
    slot_->allowance = allowance_ *= 2;
  });
}

void ThreadRecorder::SetSteady(Recorder& recorder, bool is_steady) {
  if (is_steady == is_steady_) return;
  is_steady_ = is_steady;
  if (slot_ == nullptr) return;
  if (HasUnpublished()) Publish(recorder);
  slot_->is_steady = is_steady ? 1 : 0;
}

// Shares are left out: their parent's peak depends on the order of all of them.
bool ThreadRecorder::TakeEntry(Recorder& recorder, AccountId account) {
  if (slot_->pending[slot_->PlaceOf(account)].account == account) return true;
  const AccountKind kind = recorder.storage.account(account).kind;
  const auto allocator = AllocatorOf(kind);
  if (!allocator || IsShare(kind)) return false;
  const auto [first, second] = ThreadSlot::PlacesOf(account);
  const bool is_second_better =
      !slot_->pending[first].IsEmpty() && slot_->pending[second].IsEmpty();
  PendingCounts& entry = slot_->pending[is_second_better ? second : first];
  if (!entry.IsEmpty()) Publish(recorder);
  if (&entry == open_) {
    CloseQuickPath();
    free_tag_ = cell_tag_ = kNoTag;
  }
  Store(entry.account, account);
  Store(entry.allocator, static_cast<uint32_t>(*allocator));
  return true;
}

// False if the block must be charged under the ledger's lock.
bool ThreadRecorder::OpenEntryFor(Recorder& recorder, Block block) {
  if (block.bytes > kLargestAllowance || recorder.GetsEvent(block.bytes) ||
      recorder.blocks.IsFrozen() || slot_ == nullptr) {
    return false;
  }
  if (SwitchEntry(block.account)) [[likely]]
    return true;
  return MakeRoomFor(recorder, block.account);
}

[[gnu::noinline]] bool ThreadRecorder::MakeRoomFor(Recorder& recorder, AccountId account) {
  if (!TakeEntry(recorder, account)) return false;
  if (SwitchEntry(account)) return true;
  if (spread_ + std::abs(open_->Drift()) > allowance_) {
    Flush(recorder);
  } else {
    Publish(recorder);
  }
  return SwitchEntry(account);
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
  if (OpenEntryFor(recorder, block)) {
    AllowQuickFrees(recorder);
    if (!TallyAllocation(block.bytes)) Flush(recorder);
  } else {
    Charge(recorder, address, block.account,
           Change::Allocation(static_cast<int64_t>(block.bytes), is_steady_));
  }
  return true;
}

void ThreadRecorder::Remove(Recorder& recorder, const void* address, Block block) {
  if (OpenEntryFor(recorder, block)) {
    if (!HasUndecided()) AllowQuickFrees(recorder);
    if (!TallyFree(block.bytes + Tally::kOneBlock)) Flush(recorder);
  } else {
    Charge(recorder, address, block.account, Change::Free(static_cast<int64_t>(block.bytes)));
  }
}

void ThreadRecorder::Charge(Recorder& recorder, const void* address, AccountId account,
                            const Change& change, const Shape& shape) {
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
  CloseQuickPath();
  free_tag_ = kNoTag;
  undecided_address_ = address;
  slot_->undecided.bytes = block.bytes;
  Store(slot_->undecided.account, block.account, __ATOMIC_RELEASE);
  return true;
}

bool ThreadRecorder::TryDecide(Recorder& recorder, AccountId claimant) {
  UndecidedBlock& undecided = slot_->undecided;
  const Block block{claimant != 0 ? claimant : undecided.account, undecided.bytes};
  if (claimant != 0 && recorder.storage.account(claimant).kind == AccountKind::kTensor &&
      static_cast<int64_t>(block.bytes) > Load(recorder.storage.account(claimant).largest_block)) {
    return false;
  }
  if (!OpenEntryFor(recorder, block)) return false;
  if (claimant != 0) recorder.blocks.Reassign(undecided_address_, block);
  undecided_address_ = nullptr;
  undecided.place_in_entry = Tally::Blocks(open_->allocated) + 1;
  KeepOrder();
  const bool is_within_allowance = TallyAllocation(block.bytes);
  KeepOrder();
  undecided.account = 0;
  KeepOrder();
  undecided.place_in_entry = 0;
  AllowQuickFrees(recorder);
  if (!is_within_allowance) Flush(recorder);
  return true;
}

void ThreadRecorder::Decide(Recorder& recorder, AccountId claimant, const Shape& shape) {
  if (TryDecide(recorder, claimant)) return;
  const void* address = std::exchange(undecided_address_, nullptr);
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
