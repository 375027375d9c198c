#include "buffer/history/pending_levels.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "buffer/ledger/ledger.h"
#include "buffer/os/dense_map.h"

namespace tfmon {

struct PendingLevels::Share {
  AccountId account;
  uint32_t blocks;
  int64_t bytes;

  bool operator==(const Share&) const = default;
};

struct PendingLevels::Sums {
  DenseMap<AccountId, Reading> by_account;
  DenseMap<uint32_t, std::vector<Share>> by_slot;
  std::vector<Share> latest;  // Of the slot that is being read.
};

namespace {

// So few slots are cheaper to read than to close and wake.
constexpr size_t kAlwaysListed = 16;
// If more threads than this have run since the last reading, the others wait for the next.
constexpr size_t kSlotsForAReading = 512;
// Two looks take a slot off the list, so it stays short however quickly threads are started.
constexpr size_t kSlotsForANewThread = 4;

// If the thread never holds still, this errs upwards, which leaves the floors alone.
Reading ReadEntry(const PendingCounts& entry) {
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

// A block that the thread is counting just now can be missed, until the thread next runs.
void CloseEntries(const Tables& tables, ThreadSlot& slot) {
  Store(slot.is_listed, 0, __ATOMIC_SEQ_CST);
  PendingCounts* entries = EntriesOf(tables, slot);
  slot.ForEachUsedPlace([&](uint32_t place) {
    __atomic_fetch_or(&entries[place].key, PendingCounts::kSlowBit, __ATOMIC_SEQ_CST);
  });
}

}  // namespace

void PendingLevels::Close() {
  accounts_seen_ = 0;
  delete std::exchange(sums_, nullptr);
}

void PendingLevels::List(uint32_t index, ThreadSlot& slot) {
  Store(slot.is_listed, 1);
  slot.was_unchanged = 0;
  listed_[listed_count_++] = static_cast<uint16_t>(index);
}

void PendingLevels::OnSlotTaken(const Tables& tables, uint32_t index) {
  if (listed_count_ > kAlwaysListed) LookAtSlots(tables, kSlotsForANewThread);
  OnPublished(tables, index, tables.At<Table::kThreads>(index));
}

size_t PendingLevels::Refresh(const Tables& tables) {
  return LookAtSlots(tables, std::min(listed_count_, kSlotsForAReading));
}

// The list is walked from its end, so the slot that takes a removed one's place has had its look.
size_t PendingLevels::LookAtSlots(const Tables& tables, size_t most) {
  size_t work = most;
  if (most == listed_count_) next_ = 0;
  for (; most != 0; --most) {
    next_ = (next_ != 0 ? next_ : listed_count_) - 1;
    const uint32_t index = listed_[next_];
    ThreadSlot& slot = tables.At<Table::kThreads>(index);
    if (slot.thread == 0 || (slot.was_unchanged != 0 && listed_count_ > kAlwaysListed)) {
      CloseEntries(tables, slot);
      listed_[next_] = listed_[--listed_count_];
    }
    work += ReadSlot(tables, index);
  }
  return work;
}

size_t PendingLevels::ReadSlot(const Tables& tables, uint32_t index) {
  ThreadSlot& slot = tables.At<Table::kThreads>(index);
  const AccountId moving = Load(slot.moving_account);
  slot.was_unchanged = 1;
  if (sums_ == nullptr) {
    if (Load(slot.used_words) == 0 && moving == 0) return 0;
    sums_ = new Sums;
  }
  std::vector<Share>& latest = sums_->latest;
  latest.clear();
  if (moving != 0) latest.push_back({moving, 0, static_cast<int64_t>(Load(slot.moving_bytes))});
  const PendingCounts* entries = EntriesOf(tables, slot);
  size_t work = 0;
  slot.ForEachUsedPlace([&](uint32_t place) {
    ++work;
    const Reading reading = ReadEntry(entries[place]);
    if (reading.bytes != 0 || reading.blocks != 0)
      latest.push_back({entries[place].account(), reading.blocks, reading.bytes});
  });
  const auto known = sums_->by_slot.find(index);
  if (known != sums_->by_slot.end() ? known->second == latest : latest.empty()) return work;
  slot.was_unchanged = 0;
  // The slot's words are read in no order, so only the count shows that a new account is whole.
  const uint64_t accounts = tables.Count(Table::kAccounts);
  std::erase_if(latest, [&](const Share& share) { return share.account >= accounts; });
  Forget(tables, index);
  for (const Share& share : latest) AddToSums(tables, share, 1);
  sums_->by_slot[index] = latest;
  return work;
}

[[gnu::noinline]] void PendingLevels::Forget(const Tables& tables, uint32_t index) {
  const auto known = sums_->by_slot.find(index);
  if (known == sums_->by_slot.end()) return;
  for (const Share& share : known->second) AddToSums(tables, share, -1);
  known->second.clear();
}

void PendingLevels::AddToSums(const Tables& tables, const Share& share, int sign) {
  const Account& account = tables.account(share.account);
  bytes_ += sign * share.bytes;
  if (account.model != kNoModel) ++tables.model(account.model).changes;
  for (const AccountId id : {share.account, account.parent}) {
    if (id == 0) continue;
    accounts_seen_ |= BitOfAccount(id);
    Reading& sum = sums_->by_account[id];
    sum.bytes += sign * share.bytes;
    sum.blocks += sign * share.blocks;
  }
}

Reading PendingLevels::Find(AccountId account) const {
  const auto found = sums_->by_account.find(account);
  return found != sums_->by_account.end() ? found->second : Reading{};
}

}  // namespace tfmon
