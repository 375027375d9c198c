// What the threads have counted and not yet published, read while they go on. The ledger must be
// locked: then no entry is emptied, or given to another account unless it is empty.
#pragma once

#include <cstdint>

#include "buffer/format/tables.h"
#include "buffer/history/windows.h"

namespace tfmon {

class PendingLevels {
 public:
  explicit PendingLevels(const Tables& tables)
      : tables_(tables), threads_(tables.Count(Table::kThreads)) {
    for (uint64_t thread = 0; thread < threads_; ++thread) {
      const ThreadSlot& slot = tables.At<Table::kThreads>(thread);
      if (slot.thread == 0) continue;
      if (const AccountId moving = Load(slot.moving_account)) {
        for (const AccountId id : {moving, tables.account(moving).parent})
          entries_in_use_ |= uint64_t{1} << id % ThreadSlot::kEntries;
        bytes_ += static_cast<int64_t>(Load(slot.moving_bytes));
        models_ |= BitOfModel(tables.account(moving).model);
      }
      for (size_t index = 0; index < ThreadSlot::kEntries; ++index) {
        const PendingCounts& entry = slot.pending[index];
        if (Load(entry.allocated) == Load(entry.freed)) [[likely]]
          continue;
        entries_in_use_ |= uint64_t{1} << index;
        bytes_ += Read(entry).bytes;
        models_ |= BitOfModel(tables.account(Load(entry.account)).model);
      }
    }
  }

  int64_t bytes() const { return bytes_; }
  // It can err towards true.
  bool HasAnyOf(ModelId model) const { return (models_ & BitOfModel(model)) != 0; }

  Reading Of(AccountId account) const {
    const auto places = ThreadSlot::PlacesOf(account);
    Reading sum;
    if (((entries_in_use_ >> places[0] | entries_in_use_ >> places[1]) & 1) == 0) return sum;
    for (uint64_t thread = 0; thread < threads_; ++thread) {
      const ThreadSlot& slot = tables_.At<Table::kThreads>(thread);
      const AccountId moving = Load(slot.moving_account);
      if (moving == account || (moving != 0 && tables_.account(moving).parent == account))
        sum.bytes += static_cast<int64_t>(Load(slot.moving_bytes));
      for (const size_t index : places) {
        const PendingCounts& entry = slot.pending[index];
        const Reading reading = Read(entry);
        if (Load(entry.account) != account) continue;
        sum.bytes += reading.bytes;
        sum.blocks += reading.blocks;
      }
    }
    return sum;
  }

 private:
  static uint64_t BitOfModel(ModelId model) {
    return model == kNoModel ? 0 : uint64_t{1} << model % 64;
  }

  // If the thread never holds still, this errs upwards, which leaves the floors alone.
  static Reading Read(const PendingCounts& entry) {
    constexpr int kAttempts = 4;
    uint64_t freed = 0;
    uint64_t allocated = 0;
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      freed = Load(entry.freed, __ATOMIC_ACQUIRE);
      allocated = Load(entry.allocated, __ATOMIC_ACQUIRE);
      if (Load(entry.freed) == freed) break;
    }
    return {Tally::Bytes(allocated) - Tally::Bytes(freed),
            static_cast<uint32_t>(Tally::Blocks(allocated) - Tally::Blocks(freed))};
  }

  const Tables& tables_;
  uint64_t threads_;
  uint64_t entries_in_use_ = 0;
  uint64_t models_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace tfmon
