// The accounts that have been seen to grow, and which of their blocks get a call stack.
//
// This is only a reason to look: the reader decides what is a leak. Each time the run is a quarter
// longer and the account still grows, its first blocks of each size are sampled, and then ever
// fewer. Threads share the counts without a lock; a race only moves a sample.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "buffer/format/tables.h"
#include "buffer/history/pending_levels.h"

namespace tfmon {

class GrowthSampler {
 public:
  bool HasAny() const { return Load(has_any_); }
  // Growth is still noticed, but no block gets a stack for it.
  void StopSampling() { has_stopped_ = true; }

  // With the ledger locked, when a reading has opened a new window of an account's history.
  void Consider(const Tables& tables, const PendingLevels& pending, History& history,
                bool is_idle_time);

  bool Has(AccountId account) const {
    return HasAny() && Load(PlaceOf(account).account) == account;
  }
  // If so, its small blocks must not take the hot path.
  [[gnu::always_inline]] bool WantsSmallBlocks(AccountId account) const {
    return Has(account) && Load(PlaceOf(account).small_blocks) < kMostSmallBlocks;
  }
  // How many blocks this one stands for. 0: it is not sampled.
  uint32_t Sample(AccountId account, uint64_t bytes);

 private:
  static constexpr uint32_t kMostSmallBlocks = 16384;

  struct Suspect {
    AccountId account;
    uint32_t small_blocks;
    std::array<uint32_t, 4> blocks;  // By size.
    uint32_t small_weight;           // For the small blocks that pass after the most.
    uint64_t allocations;            // The account's, when these counts began.
  };

  const Suspect& PlaceOf(AccountId account) const { return suspects_[account % suspects_.size()]; }
  void Renew(AccountId id, const Account& account);

  bool has_any_ = false;
  bool has_stopped_ = false;
  std::array<Suspect, 61> suspects_{};
};

}  // namespace tfmon
