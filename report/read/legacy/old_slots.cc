// The layouts here were released, so they must not change.
#include "report/read/legacy/old_slots.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "buffer/ledger/ledger.h"

namespace tfmon::report {
namespace {

constexpr uint32_t kOldEntries = 64;

struct OldEntry {
  uint64_t allocated;
  uint64_t freed;
  int32_t high;          // The highest drift since it was opened, or another entry changed.
  int32_t earlier_high;  // The highest before that.
  AccountId account;
  uint32_t unused;
};

// Formats 2 and 3.
struct OldSlot {
  uint32_t open_entry;
  uint32_t is_steady;
  UndecidedBlock undecided;
  uint64_t requested_bytes;
  uint32_t thread;
  OwnerId owner;
  std::array<uint64_t, 3> unused;
  std::array<OldEntry, kOldEntries> entries;
};

// In format 1 a thread has one batch of counts, with frees for four other accounts.
constexpr size_t kOtherAccounts = 4;

struct Batch {
  uint64_t allocated;
  uint64_t freed;
  int32_t high;
  int32_t earlier_high;
  AccountId account;
  uint32_t is_steady;
  std::array<AccountId, kOtherAccounts> other_accounts;
  std::array<uint64_t, kOtherAccounts> other_freed;
};

struct FirstSlot {
  uint32_t open_account;
  int32_t allowance;
  Batch batch;
  UndecidedBlock undecided;
  uint64_t requested_bytes;
  uint32_t thread;
  OwnerId owner;
  uint64_t unused;
};

static_assert(sizeof(FirstSlot) == OldSlotBytes(1) && sizeof(OldSlot) == OldSlotBytes(2) &&
              sizeof(OldEntry) == sizeof(Journal::entry) &&
              sizeof(Batch) == offsetof(Journal, undecided) - offsetof(Journal, entry));

const char* SavedEntryIn(const Journal& journal) {
  return reinterpret_cast<const char*>(&journal) + offsetof(Journal, entry);
}

// `undone` is the journal if it has saved this slot, and otherwise null.
OldSlot ReadFirstSlot(const Chunks& table, uint64_t index, const Journal* undone) {
  FirstSlot old = table.Read<FirstSlot>(index);
  if (undone != nullptr) std::memcpy(&old.batch, SavedEntryIn(*undone), sizeof old.batch);
  const Batch& batch = old.batch;
  OldSlot slot{.open_entry = kOtherAccounts,
               .is_steady = batch.is_steady,
               .undecided = old.undecided,
               .requested_bytes = old.requested_bytes,
               .thread = old.thread,
               .owner = old.owner};
  for (size_t other = 0; other < kOtherAccounts; ++other) {
    slot.entries[other] = {.freed = batch.other_freed[other],
                           .account = batch.other_accounts[other]};
  }
  slot.entries[kOtherAccounts] = {batch.allocated, batch.freed, batch.high, batch.earlier_high,
                                  batch.account};
  return slot;
}

OldSlot ReadLaterSlot(const Chunks& table, uint64_t index, const Journal* undone) {
  OldSlot slot = table.Read<OldSlot>(index);
  if (undone != nullptr) {
    std::memcpy(&slot.entries[undone->entry_place % kOldEntries], SavedEntryIn(*undone),
                sizeof(OldEntry));
  }
  return slot;
}

// The open entry's highest point came after every change to the others. In today's terms a peak
// was declared there, and only that entry has changed since.
void Convert(const OldSlot& old, const std::vector<Account>& accounts, ConvertedSlots& converted) {
  const uint32_t open = old.open_entry % kOldEntries;
  converted.is_damaged = converted.is_damaged || open != old.open_entry;
  ThreadSlot slot{.running = {.owner = old.owner},
                  .peak = PendingCounts::kOneStamp | TagOf(old.entries[open].account),
                  .first_entry = static_cast<uint32_t>(converted.pending.size()),
                  .entry_count = kOldEntries,
                  .is_steady = old.is_steady,
                  .requested_bytes = old.requested_bytes,
                  .thread = old.thread};
  if (!old.undecided.HasArrivedIn(old.entries[open].allocated))
    slot.undecided = {old.undecided.bytes, old.undecided.account};
  for (uint32_t place = 0; place < kOldEntries; ++place) {
    const OldEntry& entry = old.entries[place];
    const bool is_known = entry.account < accounts.size();
    converted.is_damaged = converted.is_damaged || !is_known;
    const Allocator allocator =
        is_known ? AllocatorOf(accounts[entry.account].kind).value_or(Allocator::kHeap)
                 : Allocator::kHeap;
    PendingCounts& counts = converted.pending.emplace_back(
        PendingCounts{PendingCounts::KeyOf(is_known ? entry.account : 0, allocator),
                      entry.allocated, entry.freed, std::max(entry.high, entry.earlier_high)});
    if (place == open) {
      counts.key |= PendingCounts::kOneStamp;
      counts.at_peak = std::max(entry.high, counts.Drift());
    }
    slot.highs[counts.allocator()] += counts.DriftAt(slot.peak);
  }
  converted.threads.push_back(slot);
}

}  // namespace

ConvertedSlots ConvertOldSlots(const Tables& tables, Journal& journal,
                               const std::vector<Account>& accounts) {
  const Chunks& table = tables[Table::kThreads];
  const uint64_t count = tables.Available(Table::kThreads);
  ConvertedSlots converted;
  converted.is_damaged = count != 0 && table.item_bytes < OldSlotBytes(tables.format_version);
  for (uint64_t index = 0; index < count; ++index) {
    const Journal* undone = journal.version % 2 != 0 && journal.slot == index ? &journal : nullptr;
    OldSlot slot =
        (tables.format_version == 1 ? ReadFirstSlot : ReadLaterSlot)(table, index, undone);
    if (undone != nullptr) slot.undecided = undone->undecided;
    Convert(slot, accounts, converted);
  }
  if (journal.slot < count) journal.slot = Journal::kNoSlot;
  return converted;
}

}  // namespace tfmon::report
