// One thread's way into the accounts. Small blocks are tallied in the thread's pending counts, with
// no lock and no atomic instruction, and any of its entries may change at any time.
//
// There are three ways in. The hot path takes a heap block whose entry is current. Add and Remove
// first bring the entry up to date, still without a lock. Charge goes to the ledger.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "buffer/ledger/ledger.h"
#include "buffer/record/recorder.h"

namespace tfmon {

// Where a block came from. Outside any op the two are charged to different accounts.
enum class Caller : uint8_t { kAnyone, kRuntime };

// Every reason for which a thread's calls must leave the hot path has a bit in one mask.
using SlowReasons = uint16_t;
enum SlowReason : SlowReasons {
  kHasNoSlot = 1 << 0,
  kHasUndecidedBlock = 1 << 1,
  kInsideTfmon = 1 << 2,  // tfmon's own code is running, so nothing is counted.
  kThreadPaused = 1 << 3,
  kProcessPaused = 1 << 4,  // As the thread last saw it. Another process may end the pause.
  kBlocksObserved = 1 << 5,
  kFreesObserved = 1 << 6,
  kCallMarked = 1 << 7,      // The next malloc is made on behalf of a runtime.
  kCreatingThread = 1 << 8,  // The next block may stand for a new thread's stack.
  kLoadingObjects = 1 << 9,  // The loader has made link maps that tfmon has yet to read.
};
inline constexpr SlowReasons kAnyReason = 0xFFF;

// What a way in without the lock has done with a block.
enum class Tallied : uint8_t {
  kNo,
  kYes,
  kRose,           // The block is counted, and NoteRise must follow.
  kOverAllowance,  // The block is counted, and Flush must follow.
};

class ThreadRecorder {
 public:
  [[gnu::always_inline]] bool Has(SlowReasons reasons) const {
    return (gate_ & GateBitsOf(reasons)) != 0;
  }
  // The gate changes first, so that a signal handler in between leaves the hot path closed.
  [[gnu::always_inline]] void Set(SlowReason reason) {
    gate_ |= GateBitsOf(reason);
    KeepOrder();
    quick_bytes_ = 0;
  }
  [[gnu::always_inline]] void Clear(SlowReason reason) {
    gate_ &= ~GateBitsOf(reason);
    KeepOrder();
    if (!Has(kAnyReason)) quick_bytes_ = allowed_bytes_;
  }
  void Set(SlowReason reason, bool is_on) { is_on ? Set(reason) : Clear(reason); }

  // The hot path asks this before the real malloc. If it holds, the thread has a slot.
  [[gnu::always_inline]] bool IsQuick(size_t bytes) const { return bytes < quick_bytes_; }
  // The same, once the thread has caught up with the settings.
  bool IsQuick(const Recorder& recorder, size_t bytes) {
    if (Has(kAnyReason)) return false;
    quick_bytes_ = allowed_bytes_ = Load(recorder.quick_bytes);
    return IsQuick(bytes);
  }

  // The hot path of an allocation that IsQuick. `cell` is the block's, and is empty.
  [[gnu::always_inline]] Tallied AddQuickly(uint32_t& cell, size_t bytes, Caller caller,
                                            uint32_t is_paused) {
    const uint64_t key = gate_ | (slot_->running.tags[static_cast<size_t>(caller)] | is_paused);
    PendingCounts& entry = EntryOf(static_cast<uint32_t>(key));
    if (LoadInPlace(entry.key) != key) [[unlikely]]
      return Tallied::kNo;
    if (!sampling_.Passes()) [[unlikely]]
      return Tallied::kNo;
    cell = static_cast<uint32_t>(key | bytes);
    return TallyAllocation(entry, bytes);
  }
  // The hot path of a free. `cell` may hold anything, and the thread may be in any state.
  [[gnu::always_inline]] Tallied RemoveQuickly(uint32_t& cell) {
    PendingCounts& entry = EntryOf(cell);
    const uint64_t bytes = LoadInPlace(entry.key) ^ gate_ ^ cell;
    if (bytes >= BlockMap::kSmallLimit || !IsInWindow()) [[unlikely]]
      return Tallied::kNo;
    cell = CellPage::kEmpty;
    return TallyFree(entry, bytes);
  }
  // `cell` is that of the block which has been counted.
  Tallied NoteRise(uint32_t cell) { return NoteRise(EntryOf(cell), cell % BlockMap::kSmallLimit); }
  // These two are the same for an entry that is not current. They take no lock.
  Tallied AddSmall(Recorder& recorder, uint32_t& cell, Block block);
  Tallied RemoveSmall(Recorder& recorder, uint32_t& cell);
  void Flush(Recorder& recorder);

  // Without a slot a thread is counted all the same, under the ledger's lock.
  void TakeSlot(Recorder& recorder, uint32_t thread_id);
  void GiveUpSlot(Recorder& recorder);
  // A forked child calls this to settle the threads that did not come along.
  void BecomeOnlyThread(Recorder& recorder, uint32_t thread_id);

  // These keep the block map as well as the accounts. False: the block map is full.
  bool Add(Recorder& recorder, const void* address, Block block);
  // The caller has put the block in the map.
  void Count(Recorder& recorder, const void* address, Block block);
  // The caller has taken the block from the map.
  void Remove(Recorder& recorder, const void* address, Block block);
  // The block is not in the map, like those that a hook reports.
  void Charge(Recorder& recorder, const void* address, AccountId account, const Change& change,
              const Shape& shape = {});
  void Transfer(Recorder& recorder, const void* address, AccountId to, const Shape& shape);

  // Like Add, but the block is charged at Decide, to its own account or to `claimant`. A tensor or
  // an arena is thus never part of the heap's peak, though it is recognised only once stored.
  bool AddUndecided(Recorder& recorder, const void* address, Block block);
  // The same without a lock, for a small block whose cell is empty. The thread must have a slot.
  void AddUndecided(uint32_t& cell, const void* address, Block block) {
    cell = CellValueOf(block);
    ShowUndecided(address, block);
  }
  void Decide(Recorder& recorder, AccountId claimant = 0, const Shape& shape = {});
  // False, having changed nothing, if the block needs its shape or the ledger.
  bool TryDecide(Recorder& recorder, AccountId claimant);
  bool HasUndecided() const { return Has(kHasUndecidedBlock); }
  const void* undecided_address() const { return undecided_address_; }
  uint64_t undecided_bytes() const { return slot_->undecided.bytes; }

  bool HasUnpublished() const { return slot_ != nullptr && slot_->used_words != 0; }
  bool HasUnpublished(AccountId account) const {
    const PendingCounts& entry = EntryOf(TagOf(account));
    return entry.account() == account && !entry.IsEmpty();
  }
  bool HasUnpublishedTensors() const { return (other_drifts_[1] | other_drifts_[2]) != 0; }
  void Publish(Recorder& recorder);
  // Publishes, and runs `change` while the ledger is still locked.
  template <class Change>
  void PublishAnd(Recorder& recorder, Change change) {
    const Lock lock(recorder.ledger);
    PublishPending(recorder);
    AfterTransaction(recorder);
    change();
  }
  void SetSteady(Recorder& recorder, bool is_steady);
  bool is_steady() const { return is_steady_; }

  // What the slot shows is all that a reader knows of a thread after a kill.
  [[gnu::always_inline]] void ShowRunning(const Running& running) const {
    if (slot_ != nullptr) ShowRunningInSlot(running);
  }
  // The account that the hot path would charge, or 0.
  AccountId RunningAccount(Caller caller) const {
    return slot_ != nullptr ? AccountIn(slot_->running.tags[static_cast<size_t>(caller)]) : 0;
  }
  // These two are for a thread that is known to have a slot.
  [[gnu::always_inline]] void ShowRunningInSlot(const Running& running) const {
    slot_->running = running;
  }
  [[gnu::always_inline]] const Running& running() const { return slot_->running; }
  void ShowRequest(uint64_t bytes) const {
    if (slot_ != nullptr) Store(slot_->requested_bytes, bytes);
  }
  void ShowMove(Block block) const {
    if (slot_ == nullptr) return;
    Store(slot_->moving_bytes, block.bytes);
    Store(slot_->moving_account, block.account);
  }
  AccountId moving_account() const { return slot_ != nullptr ? slot_->moving_account : 0; }
  uint32_t thread_id() const { return thread_id_; }
  ThreadSampling& sampling() { return sampling_; }

 private:
  static constexpr uint64_t GateBitsOf(SlowReasons reasons) {
    return uint64_t{reasons} << PendingCounts::kKeyBits;
  }
  // A thread without a slot has this one entry, which matches no gate.
  static inline constinit PendingCounts no_entry_{};

  [[gnu::always_inline]] PendingCounts& EntryOf(uint32_t tagged) const {
    constexpr int kShift = kTagShift - std::countr_zero(sizeof(PendingCounts));
    return *reinterpret_cast<PendingCounts*>(reinterpret_cast<char*>(entries_) +
                                             (tagged >> kShift & offset_mask_));
  }
  [[gnu::always_inline]] bool IsInWindow() const { return static_cast<uint32_t>(room_) <= window_; }

  // These two are for heap blocks.
  [[gnu::always_inline]] Tallied TallyAllocation(PendingCounts& entry, size_t bytes) {
    // The two branches tally apart, which spares the likely one a register.
    room_ -= static_cast<int32_t>(bytes);
    if (room_ < 0) [[unlikely]] {
      KeepOrder();
      Store(entry.allocated, entry.allocated + bytes + Tally::kOneBlock);
      return Tallied::kRose;
    }
    const uint64_t allocated = entry.allocated + (bytes | Tally::kOneBlock);
    Store(entry.allocated, allocated);
    if (Tally::IsFull(allocated) || static_cast<int32_t>(allocated - entry.freed) > entry.high)
        [[unlikely]]
      return Tallied::kRose;
    return Tallied::kYes;
  }
  [[gnu::always_inline]] Tallied TallyFree(PendingCounts& entry, uint64_t bytes) {
    room_ += static_cast<int32_t>(bytes);
    const uint64_t freed = entry.freed + (bytes | Tally::kOneBlock);
    Store(entry.freed, freed);
    if (Tally::IsFull(freed) || static_cast<int32_t>(freed - entry.allocated) > allowance_)
        [[unlikely]]
      return Tallied::kOverAllowance;
    return Tallied::kYes;
  }
  // The peak itself is declared only before the next free, so a run of allocations declares one.
  [[gnu::always_inline]] Tallied NoteRise(PendingCounts& entry, size_t bytes) {
    const int32_t drift = entry.Drift();
    if (drift > entry.high) Store(entry.high, drift);
    if (bytes != 0) Store(slot_->latest_tag, static_cast<uint32_t>(Load(entry.key)));
    return Tally::IsFull(entry.allocated) || drift > allowance_ || room_ < least_room_
               ? Tallied::kOverAllowance
               : Tallied::kYes;
  }

  void ShowUndecided(const void* address, Block block) {
    undecided_address_ = address;
    slot_->undecided.bytes = block.bytes;
    Store(slot_->undecided.account, block.account, __ATOMIC_RELEASE);
    Set(kHasUndecidedBlock);
  }
  PendingCounts* TryUseEntry(Recorder& recorder, AccountId account);
  PendingCounts* UseEntry(Recorder& recorder, Block block);
  void MakeRoomFor(Recorder& recorder, AccountId account);
  Tallied AddToEntry(PendingCounts& entry, size_t bytes);
  Tallied RemoveFromEntry(PendingCounts& entry, size_t bytes);
  bool TryDeclarePeaks();
  Tallied MoveOtherAllocator(size_t allocator, int32_t bytes);
  void SetWindow(int32_t heap_drift);
  void CopyStamp();
  void PointAtEntries(const Recorder& recorder);
  bool MayTally(const Recorder& recorder, Block block) const;
  bool PutInMap(Recorder& recorder, const void* address, Block block);
  void PublishPending(Recorder& recorder);
  void AfterTransaction(Recorder& recorder);

  size_t quick_bytes_ = 0;  // It is 0 while there is any reason to leave the hot path.
  // The key that a current heap entry has, less its tag. The reasons lie above a key's bits.
  uint64_t gate_ = PendingCounts::kMarkBit | GateBitsOf(kHasNoSlot);
  ThreadSlot* slot_ = nullptr;
  PendingCounts* entries_ = &no_entry_;
  uint32_t offset_mask_ = 0;
  int32_t allowance_ = 0;

  // The heap's drift is `ceiling_ - room_`. Above the ceiling it may be at a new peak, and more
  // than `window_` below it, or with less than `least_room_`, it is past the allowance.
  int32_t room_ = 0;
  uint32_t window_ = 0;
  int32_t least_room_ = 0;
  int32_t ceiling_ = 0;
  ThreadSampling sampling_;
  // The drifts that would equal the peaks so far, and those of the allocators but the heap.
  int32_t total_drift_at_peak_ = 0;
  int32_t heap_drift_at_peak_ = 0;
  std::array<int32_t, kAllocatorCount> other_drifts_{};

  size_t allowed_bytes_ = 0;
  const void* undecided_address_ = nullptr;
  uint32_t slot_index_ = 0;
  uint32_t thread_id_ = 0;
  bool is_steady_ = false;
};

}  // namespace tfmon
