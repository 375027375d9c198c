// The arithmetic of accounts and peaks. The writer runs it under the ledger's lock; the reader runs
// it on a copy, to settle the entries that threads had not published.
#pragma once

#include <cstdint>
#include <optional>

#include "buffer/format/tables.h"

namespace tfmon {

struct Change {
  uint64_t allocations = 0;
  int64_t allocated_bytes = 0;
  uint64_t frees = 0;
  int64_t freed_bytes = 0;
  int64_t high = 0;  // The most that the live bytes were above their start, on the way.
  bool is_steady = false;

  static Change Allocation(int64_t bytes, bool is_steady) {
    return {.allocations = 1, .allocated_bytes = bytes, .high = bytes, .is_steady = is_steady};
  }
  static Change Free(int64_t bytes) { return {.frees = 1, .freed_bytes = bytes}; }
};

// The totals leave out the kinds that have no allocator.
constexpr std::optional<Allocator> AllocatorOf(AccountKind kind) {
  switch (kind) {
    case AccountKind::kHeap:
    case AccountKind::kCallSite:
    case AccountKind::kThreadStacks:
      return Allocator::kHeap;
    case AccountKind::kTensor:
      return Allocator::kDynamic;
    case AccountKind::kArenaHead:
    case AccountKind::kArenaTail:
    case AccountKind::kArena:
      return Allocator::kArena;
    default:
      return std::nullopt;
  }
}

// A share has no pending counts, because its parent's peak depends on the order of all its shares.
constexpr bool HasPendingCounts(AccountKind kind) { return AllocatorOf(kind) && !IsShare(kind); }

// One change of the ledger that a kill cannot split: a reader sees all of it or none.
class Transaction {
 public:
  explicit Transaction(const Tables& tables);
  ~Transaction();
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  void Apply(AccountId id, const Change& change);
  // Moves a block that was counted under `from` to `to`, as if it had always been there.
  void Transfer(AccountId from, AccountId to, int64_t bytes, bool is_steady);

  // A transaction does one of these three at most, and once. PublishSlot orders the first two.
  void PublishTotals(uint32_t slot_index);
  void PublishEntry(uint32_t slot_index, uint32_t place);
  void ChargeUndecided(uint32_t slot_index, AccountId id);

 private:
  ThreadSlot& TouchSlot(uint32_t slot_index, uint32_t place);
  Account& Touch(AccountId id);
  void NotePeak(OwnerId owner) const;
  void Count(Account& account, const Change& change, bool is_new_peak) const;
  const Cycles& CyclesOf(const Account& account) const;

  const Tables& tables_;
  Header& header_;
};

// A slot's entries lie side by side.
inline PendingCounts* EntriesOf(const Tables& tables, const ThreadSlot& slot) {
  return &tables.At<Table::kPending>(slot.first_entry);
}

// Empties a slot's entries into the totals, and then into the accounts. If a kill interrupts that,
// the totals name the slot, and a second call finishes the work.
void PublishSlot(const Tables& tables, uint32_t slot_index);
// The same for a thread that will not go on. Its undecided block is charged too.
void SettleSlot(const Tables& tables, uint32_t slot_index);

// Undoes the transaction that a kill interrupted, if there is one. Its ids must have been checked.
void RollBack(const Tables& tables);

// Brings an account's bytes at the peak up to date, without changing its counts.
void Settle(Account& account, const Totals& totals);

// These two sum the ledger's figures in a second way, for checks and for finding damage.
bool TotalsAgree(const Totals& totals);
bool AccountsAgree(const Tables& tables);

}  // namespace tfmon
