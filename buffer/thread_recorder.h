// One thread's way into the accounts. Small blocks go to a batch in the thread's own slot, with no
// lock and no atomic instruction; the batch is published when its account changes or it drifts
// past its allowance. The slot lies in the capture, so a kill loses nothing.
#pragma once

#include <cstddef>
#include <cstdint>

#include "buffer/books.h"
#include "buffer/recorder.h"

namespace tfmon {

// Stands in for a thread's slot whenever its calls must take the slow path. Never written.
inline constinit ThreadSlot g_closed_slot = {.open_account = ThreadSlot::kClosed};

class ThreadRecorder {
 public:
  // The hot path. Each returns false, having changed nothing, when the slow path is needed.
  [[gnu::always_inline]] bool TryAdd(const BlockMap& blocks, const void* block, size_t bytes) {
    ThreadSlot& slot = *allocation_slot_;
    const uint32_t open = Load(slot.open_account);
    return open != ThreadSlot::kClosed && TryAddToSlot(blocks, slot, open, block, bytes);
  }

  // For a caller that has worked out the account itself.
  [[gnu::always_inline]] bool TryAddTo(const BlockMap& blocks, AccountId account, const void* block,
                                       size_t bytes) {
    ThreadSlot& slot = *free_slot_;
    const uint32_t open = Load(slot.open_account);
    return open == account << BlockMap::kSizeBits && TryAddToSlot(blocks, slot, open, block, bytes);
  }

  [[gnu::always_inline]] bool TryRemove(uint32_t& cell) {
    ThreadSlot& slot = *free_slot_;
    const uint32_t bytes = cell ^ Load(slot.open_account);
    if (bytes >= BlockMap::kSmallLimit || !TallyFree(slot, bytes)) [[unlikely]]
      return false;
    cell = 0;
    return true;
  }
  // For a block of another account than the batch's.
  bool TryRemoveOther(const Recorder& recorder, uint32_t& cell);

  // Frees, and TryAddTo, stay quick until a block is undecided. The caller allows it when small
  // blocks need neither events nor stacks.
  void AllowBatching(bool is_allowed) {
    free_slot_ = is_allowed && slot_ != nullptr && !HasUndecided() ? slot_ : &g_closed_slot;
  }
  // TryAdd charges whatever account the batch is open for, so it is off whenever that may have
  // changed, until the caller, who knows who is running, turns it on again.
  void CloseQuickPath() { allocation_slot_ = &g_closed_slot; }
  void OpenQuickPath() { allocation_slot_ = free_slot_; }
  bool IsBatching(AccountId account) const {
    return slot_ != nullptr && Load(slot_->open_account) == account << BlockMap::kSizeBits;
  }

  // Without a slot a thread is counted all the same, under the ledger's lock.
  void TakeSlot(Recorder& recorder, uint32_t thread_id);
  void GiveUpSlot(Recorder& recorder);
  // In a forked child: settles the threads that did not come along.
  void BecomeOnlyThread(Recorder& recorder, uint32_t thread_id);

  // These keep the block map as well as the accounts. False: the block map is full.
  bool Add(Recorder& recorder, const void* address, Block block);
  // For a block that the caller has taken from the map.
  void Remove(Recorder& recorder, const void* address, Block block);
  // For a block that is not in the map: what a hook or mmap reports.
  void Charge(Recorder& recorder, const void* address, AccountId account, const Change& change,
              const Shape& shape = {});
  void Transfer(Recorder& recorder, const void* address, AccountId to, const Shape& shape);

  // Like Add, but the block is charged at Decide, to its own account or to `claimant`. A tensor or
  // an arena is thus never part of the heap's peak, though it is recognised only once stored.
  bool AddUndecided(Recorder& recorder, const void* address, Block block);
  void Decide(Recorder& recorder, AccountId claimant = 0, const Shape& shape = {});
  bool HasUndecided() const { return undecided_address_ != nullptr; }
  const void* undecided_address() const { return undecided_address_; }
  uint64_t undecided_bytes() const { return slot_->undecided.bytes; }

  void Publish(Recorder& recorder);
  // Publishes, and runs `change` while the ledger is still locked.
  template <class Change>
  void PublishAnd(Recorder& recorder, Change change) {
    const Lock lock(recorder.ledger);
    PublishLocked(recorder);
    change();
  }
  void SetSteady(Recorder& recorder, bool is_steady);
  bool is_steady() const { return is_steady_; }

  void ShowRow(RowId row) const {
    if (slot_ != nullptr) Store(slot_->row, row);
  }
  void ShowRequest(uint64_t bytes) const {
    if (slot_ != nullptr) Store(slot_->requested_bytes, bytes);
  }
  uint32_t thread_id() const { return thread_id_; }

 private:
  static int32_t Drift(uint64_t allocated, uint64_t freed) {
    return static_cast<int32_t>(allocated - freed);
  }
  // A tally's top bit says that its count is about to overflow.
  static bool IsFull(uint64_t tally) { return static_cast<int64_t>(tally) < 0; }

  [[gnu::always_inline]] static bool TallyAllocation(ThreadSlot& slot, size_t bytes) {
    Batch& batch = slot.batch;
    const uint64_t allocated = batch.allocated + bytes + Tally::kOneBlock;
    if (IsFull(allocated)) [[unlikely]]
      return false;
    const int32_t drift = Drift(allocated, batch.freed);
    if (drift > batch.high) [[unlikely]] {
      if (drift > slot.allowance) return false;
      batch.high = drift;
    }
    Store(batch.allocated, allocated);
    return true;
  }

  [[gnu::always_inline]] static bool TallyFree(ThreadSlot& slot, size_t bytes) {
    Batch& batch = slot.batch;
    const uint64_t freed = batch.freed + bytes + Tally::kOneBlock;
    if (IsFull(freed) || Drift(freed, batch.allocated) > slot.allowance) [[unlikely]]
      return false;
    Store(batch.freed, freed);
    return true;
  }

  [[gnu::always_inline]] static bool TryAddToSlot(const BlockMap& blocks, ThreadSlot& slot,
                                                  uint32_t open, const void* block, size_t bytes) {
    uint32_t* cell = blocks.QuickCell(block);
    if (cell == nullptr || *cell != 0 || !TallyAllocation(slot, bytes)) [[unlikely]]
      return false;
    *cell = open | static_cast<uint32_t>(bytes);
    return true;
  }

  bool TallyOtherFree(const Recorder& recorder, Block block);
  bool CanBatch(const Recorder& recorder, Block block) const;
  bool PutInMap(Recorder& recorder, const void* address, Block block);
  void CountAllocation(Recorder& recorder, const void* address, Block block);
  void Reopen(Recorder& recorder, AccountId account);
  void PublishLocked(Recorder& recorder);
  void AfterTransaction(Recorder& recorder);
  void AddLevelEvent(Recorder& recorder, Allocator allocator, int64_t least_change) const;
  void AddBlockEvent(Recorder& recorder, const void* address, AccountId account,
                     const Change& change, const Shape& shape) const;

  ThreadSlot* allocation_slot_ = &g_closed_slot;
  ThreadSlot* free_slot_ = &g_closed_slot;
  ThreadSlot* slot_ = nullptr;
  const void* undecided_address_ = nullptr;
  int64_t headroom_ = 0;  // How far the totals were below their peaks, at the last publication.
  int64_t other_freed_bytes_ = 0;
  uint32_t slot_index_ = 0;
  uint32_t thread_id_ = 0;
  bool is_steady_ = false;
};

}  // namespace tfmon
