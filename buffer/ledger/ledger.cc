// Applies changes to the accounts and the totals, under a journal that lets a reader undo them.
#include "buffer/ledger/ledger.h"

#include <algorithm>
#include <array>
#include <bit>

namespace tfmon {
namespace {

// Store is for the figures that the sampler reads without the lock.
void Move(Level& level, const Change& change) {
  Store(level.peak_bytes, std::max(level.peak_bytes, level.live_bytes + change.high));
  Store(level.live_bytes, level.live_bytes + change.allocated_bytes - change.freed_bytes);
}

// Among other threads, a thread can make a peak that it did not foresee. Its largest share is
// named.
AccountId AccountOfPeak(const ThreadSlot& slot, const PendingCounts* entries) {
  AccountId account = AccountIn(slot.peak);
  if (account != 0) return account;
  int32_t most = 0;
  slot.ForEachUsedPlace([&](uint32_t place) {
    if (entries[place].DriftAt(slot.peak) <= most) return;
    most = entries[place].DriftAt(slot.peak);
    account = entries[place].account();
  });
  return account;
}

}  // namespace

void Settle(Account& account, const Totals& totals) {
  Counters& counters = account.counters;
  if (counters.peak_stamp != totals.peak_stamp) {
    counters.bytes_at_peak = counters.live_bytes;
    counters.peak_stamp = totals.peak_stamp;
  }
}

Transaction::Transaction(const Tables& tables) : tables_(tables), header_(*tables.header) {
  Journal& journal = header_.journal;
  TFMON_CHECK(journal.version % 2 == 0);
  journal.slot = Journal::kNoSlot;
  journal.account_count = 0;
  journal.totals = header_.totals;
  Store(journal.version, journal.version + 1, __ATOMIC_RELEASE);
  KeepOrder();
}

Transaction::~Transaction() {
  Store(header_.journal.version, header_.journal.version + 1, __ATOMIC_RELEASE);
}

const Cycles& Transaction::CyclesOf(const Account& account) const {
  return account.model == kNoModel ? header_.cycles : tables_.model(account.model).cycles;
}

Account& Transaction::Touch(AccountId id) {
  Account& account = tables_.account(id);
  Journal& journal = header_.journal;
  const uint32_t saved = journal.account_count;
  TFMON_CHECK(saved < Journal::kMaxAccounts);
  if (saved < Journal::kMaxAccounts) {
    journal.accounts[saved] = id;
    journal.counters[saved] = account.counters;
    Store(journal.account_count, saved + 1, __ATOMIC_RELEASE);
    KeepOrder();
  }
  Settle(account, header_.totals);
  if (account.model != kNoModel) ++tables_.model(account.model).changes;
  return account;
}

void Transaction::Count(Account& account, const Change& change, bool is_new_peak) const {
  Counters& counters = account.counters;
  const int64_t top = counters.live_bytes + change.high;
  if (is_new_peak) {
    counters.bytes_at_peak = top;
    counters.peak_stamp = header_.totals.peak_stamp;
  }
  counters.peak_bytes = std::max(counters.peak_bytes, top);
  Store(counters.allocations, counters.allocations + change.allocations);
  Store(counters.allocated_bytes, counters.allocated_bytes + change.allocated_bytes);
  Store(counters.frees, counters.frees + change.frees);
  Store(counters.live_bytes, counters.live_bytes + change.allocated_bytes - change.freed_bytes);
  if (!change.is_steady || change.allocations == 0) return;
  counters.steady_allocations += change.allocations;
  counters.steady_bytes += change.allocated_bytes;
  const uint64_t cycle = CyclesOf(account).invokes + 1;
  if (account.last_steady_cycle != cycle) ++account.steady_cycles;
  account.last_steady_cycle = cycle;
}

void Transaction::NotePeak(OwnerId owner) const {
  Totals& totals = header_.totals;
  ++totals.peak_stamp;
  totals.owner_at_peak = owner;
  totals.invokes_at_peak = header_.cycles.invokes;
}

void Transaction::Apply(AccountId id, const Change& change) {
  Account& account = Touch(id);
  Account* parent = account.parent != 0 ? &Touch(account.parent) : nullptr;
  Totals& totals = header_.totals;
  bool is_new_peak = false;
  if (const auto allocator = AllocatorOf(account.kind)) {
    is_new_peak = totals.all.live_bytes + change.high > totals.all.peak_bytes;
    Move(totals.all, change);
    Move(totals.by_allocator[static_cast<size_t>(*allocator)], change);
  }
  if (is_new_peak) NotePeak(account.owner);
  Count(account, change, is_new_peak);
  if (parent != nullptr) Count(*parent, change, is_new_peak);
}

void Transaction::Transfer(AccountId from, AccountId to, int64_t bytes, bool is_steady) {
  const bool was_steady = is_steady && tables_.account(from).counters.steady_allocations != 0;
  Apply(from, {.allocations = ~uint64_t{0}, .allocated_bytes = -bytes, .is_steady = was_steady});
  Apply(to, Change::Allocation(bytes, is_steady));
}

ThreadSlot& Transaction::TouchSlot(uint32_t slot_index, uint32_t place) {
  ThreadSlot& slot = tables_.At<Table::kThreads>(slot_index);
  Journal& journal = header_.journal;
  TFMON_CHECK(journal.slot == Journal::kNoSlot);
  journal.entry = EntriesOf(tables_, slot)[place];
  journal.entry_place = place;
  journal.undecided = slot.undecided;
  Store(journal.slot, slot_index, __ATOMIC_RELEASE);
  KeepOrder();
  return slot;
}

void Transaction::PublishTotals(uint32_t slot_index) {
  ThreadSlot& slot = tables_.At<Table::kThreads>(slot_index);
  const PendingCounts* entries = EntriesOf(tables_, slot);
  std::array<int64_t, kAllocatorCount> drifts{};
  int64_t high = 0;
  slot.ForEachUsedPlace([&](uint32_t place) {
    drifts[entries[place].allocator()] += entries[place].Drift();
    high += entries[place].DriftAt(slot.peak);
  });
  const int64_t drift = drifts[0] + drifts[1] + drifts[2];
  // The thread declares a peak only before its next free. Doing so now needs no journal.
  if (drift > high) slot.DeclarePeak();
  high = std::max(high, drift);

  Totals& totals = header_.totals;
  totals.is_publishing_peak = totals.all.live_bytes + high > totals.all.peak_bytes ? 1 : 0;
  totals.publishing_slot = static_cast<uint16_t>(slot_index + 1);
  if (totals.is_publishing_peak != 0) NotePeak(tables_.account(AccountOfPeak(slot, entries)).owner);
  Move(totals.all, {.allocated_bytes = drift, .high = high});
  for (size_t index = 0; index < kAllocatorCount; ++index) {
    Move(totals.by_allocator[index], {.allocated_bytes = drifts[index],
                                      .high = std::max<int64_t>(slot.highs[index], drifts[index])});
  }
}

void Transaction::PublishEntry(uint32_t slot_index, uint32_t place) {
  ThreadSlot& slot = TouchSlot(slot_index, place);
  PendingCounts& entry = EntriesOf(tables_, slot)[place];
  Account& account = Touch(entry.account());
  const int32_t at_peak = entry.DriftAt(slot.peak);
  if (header_.totals.is_publishing_peak != 0) account.counters.bytes_at_peak += at_peak;
  // A kill can come between a tally and the high that it makes.
  Count(account,
        {.allocations = Tally::Blocks(entry.allocated),
         .allocated_bytes = Tally::Bytes(entry.allocated),
         .frees = Tally::Blocks(entry.freed),
         .freed_bytes = Tally::Bytes(entry.freed),
         .high = std::max({entry.high, entry.Drift(), at_peak}),
         .is_steady = slot.is_steady != 0},
        false);
  entry = {.key = entry.key & ~PendingCounts::kStampMask};
}

void Transaction::ChargeUndecided(uint32_t slot_index, AccountId id) {
  ThreadSlot& slot = TouchSlot(slot_index, 0);
  Apply(id, Change::Allocation(static_cast<int64_t>(slot.undecided.bytes), slot.is_steady != 0));
  slot.undecided = {};
}

[[gnu::flatten, gnu::noinline]] void PublishSlot(const Tables& tables, uint32_t slot_index) {
  ThreadSlot& slot = tables.At<Table::kThreads>(slot_index);
  Totals& totals = tables.header->totals;
  if (totals.publishing_slot == 0) Transaction(tables).PublishTotals(slot_index);
  TFMON_CHECK(totals.publishing_slot == slot_index + 1);
  slot.ForEachUsedPlace(
      [&](uint32_t place) { Transaction(tables).PublishEntry(slot_index, place); });
  KeepOrder();
  for (; slot.used_words != 0; slot.used_words &= slot.used_words - 1)
    slot.used[std::countr_zero(slot.used_words)] = 0;
  slot.peak = PendingCounts::kOneStamp;
  slot.latest_tag = 0;
  slot.highs = {};
  KeepOrder();
  totals.publishing_slot = 0;
}

void SettleSlot(const Tables& tables, uint32_t slot_index) {
  ThreadSlot& slot = tables.At<Table::kThreads>(slot_index);
  UndecidedBlock& undecided = slot.undecided;
  if (undecided.HasArrivedIn(EntriesOf(tables, slot)[slot.PlaceOf(slot.decided_account)].allocated))
    undecided.account = 0;
  KeepOrder();
  undecided.place_in_entry = 0;
  PublishSlot(tables, slot_index);
  if (undecided.account != 0) Transaction(tables).ChargeUndecided(slot_index, undecided.account);
}

void RollBack(const Tables& tables) {
  Journal& journal = tables.header->journal;
  if (journal.version % 2 == 0) return;
  tables.header->totals = journal.totals;
  // Newest first: an account can be saved twice, and its first copy is the one from before.
  for (uint32_t saved = journal.account_count; saved-- > 0;) {
    tables.account(journal.accounts[saved]).counters = journal.counters[saved];
  }
  if (journal.slot != Journal::kNoSlot) {
    ThreadSlot& slot = tables.At<Table::kThreads>(journal.slot);
    EntriesOf(tables, slot)[journal.entry_place] = journal.entry;
    slot.undecided = journal.undecided;
  }
  ++journal.version;
}

bool TotalsAgree(const Totals& totals) {
  int64_t live_bytes = 0;
  for (const Level& level : totals.by_allocator) live_bytes += level.live_bytes;
  return live_bytes == totals.all.live_bytes;
}

bool AccountsAgree(const Tables& tables) {
  const Totals& totals = tables.header->totals;
  std::array<int64_t, kAllocatorCount> live_bytes{};
  int64_t peak_bytes = 0;
  const uint64_t count = tables.Available(Table::kAccounts);
  for (AccountId id = 1; id < count; ++id) {
    const Account& account = tables.account(id);
    const auto allocator = AllocatorOf(account.kind);
    if (account.parent != 0 || !allocator) continue;
    const Counters& counters = account.counters;
    live_bytes[static_cast<size_t>(*allocator)] += counters.live_bytes;
    peak_bytes +=
        counters.peak_stamp == totals.peak_stamp ? counters.bytes_at_peak : counters.live_bytes;
  }
  for (size_t allocator = 0; allocator < kAllocatorCount; ++allocator) {
    if (live_bytes[allocator] != totals.by_allocator[allocator].live_bytes) return false;
  }
  return TotalsAgree(totals) && peak_bytes == totals.all.peak_bytes;
}

}  // namespace tfmon
