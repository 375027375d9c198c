// The sums of what the threads have counted and not yet published, read while they go on.
//
// A reading must not cost more for each thread that sleeps. So the sums are kept between readings,
// and only listed slots are read again. Once there are many, a slot that has not changed is taken
// off the list and its entries are closed to the hot path. Its thread's next block then takes the
// ledger's lock, which lists it again.
//
// The ledger must be locked: then no entry is emptied, or given to another account unless it is
// empty.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "buffer/format/tables.h"
#include "buffer/history/windows.h"

namespace tfmon {

class PendingLevels {
 public:
  void OnSlotTaken(const Tables& tables, uint32_t index);
  void OnPublished(const Tables& tables, uint32_t index, ThreadSlot& slot) {
    if (sums_ != nullptr) Forget(tables, index);
    if (slot.is_listed == 0) List(index, slot);
  }

  // Brings the sums up to date. Returns the number of slots and entries that it has read.
  size_t Refresh(const Tables& tables);
  int64_t bytes() const { return bytes_; }
  Reading Of(AccountId account) const {
    return (accounts_seen_ & BitOfAccount(account)) != 0 ? Find(account) : Reading{};
  }

  void Close();

 private:
  struct Share;
  struct Sums;

  static uint64_t BitOfAccount(AccountId account) { return uint64_t{1} << account % 64; }

  void List(uint32_t index, ThreadSlot& slot);
  size_t LookAtSlots(const Tables& tables, size_t most);
  size_t ReadSlot(const Tables& tables, uint32_t index);
  void Forget(const Tables& tables, uint32_t index);
  void AddToSums(const Tables& tables, const Share& share, int sign);
  Reading Find(AccountId account) const;

  Sums* sums_ = nullptr;        // Null until some thread has had pending counts at a reading.
  uint64_t accounts_seen_ = 0;  // It spares most accounts the search of the sums.
  int64_t bytes_ = 0;
  size_t listed_count_ = 0;
  size_t next_ = 0;  // The place in the list at which the next look begins.
  std::array<uint16_t, SpecOf(Table::kThreads).max_items> listed_{};
};

}  // namespace tfmon
