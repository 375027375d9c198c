// Checks a snapshot's marks, ids and enumerations. A wrong one is damage, and gets a harmless
// value.
#include <algorithm>
#include <bit>

#include "buffer/ledger/ledger.h"
#include "report/read/snapshot.h"

namespace tfmon::report {

bool HasItsMarks(const Tables& tables, Table table) {
  const Chunks& chunks = tables[table];
  if (SpecOf(table).kind != TableKind::kRecords || chunks.stride == chunks.item_bytes) return true;
  for (uint64_t index = 0, count = tables.Available(table); index < count; ++index) {
    if (chunks.MarkAt(index) != MarkOf(index)) return false;
  }
  return true;
}

void Snapshot::CheckOwners() {
  if (owners.size() < 2) is_damaged = true;
  owners.resize(std::max<size_t>(owners.size(), 2),
                {.subgraph = -1, .node = -1, .model = kNoModel});
  for (size_t id = 0; id < owners.size(); ++id) {
    OwnerRecord& owner = owners[id];
    if (id < 2) {
      const auto kind = id == kApplicationOwner ? OwnerKind::kApplication : OwnerKind::kRuntime;
      Require(owner.kind == kind, owner.kind, kind);
    } else {
      Require(owner.kind >= OwnerKind::kScope && owner.kind <= OwnerKind::kDelegate, owner.kind,
              OwnerKind::kOp);
    }
    Require(owner.phase <= Phase::kFree, owner.phase, Phase::kInvoke);
    // A running writer can have added a model since the models were copied.
    if (owner.model != kNoModel && owner.model >= models.size()) {
      is_damaged = is_damaged || owner.model >= Available(Table::kModels);
      owner.model = kNoModel;
    }
  }
}

void Snapshot::CheckAccounts() {
  if (accounts.empty()) is_damaged = true;
  accounts.resize(std::max<size_t>(accounts.size(), 1));
  accounts[0] = {.model = kNoModel, .kind = AccountKind::kFileMapping};
  for (Account& account : accounts) {
    Require(account.owner < owners.size(), account.owner, kRuntimeOwner);
    // An account of zeros fails this too.
    Require(account.model == owners[account.owner].model, account.model, kNoModel);
    Require(static_cast<size_t>(account.kind) < kAccountKindCount, account.kind,
            AccountKind::kHeap);
    Require(account.parent < accounts.size(), account.parent, 0);
    if ((account.parent != 0) != IsShare(account.kind)) {
      Require(false, account.parent, 0);
      account.kind = AccountKind::kHeap;
    }
    Require(account.shape.rank <= Shape::kMaxRank, account.shape.rank, -1);
  }
}

void Snapshot::CheckAccount(AccountId& id) { Require(id < accounts.size(), id, 0); }

void Snapshot::CheckEntry(PendingCounts& entry) {
  constexpr PendingCounts kUnused{.key = PendingCounts::kMarkBit};
  const AccountId id = entry.account();
  const bool is_valid =
      (entry.key & PendingCounts::kMarkBit) != 0 && id < accounts.size() &&
      (entry.IsEmpty() ? entry.allocator() < kAllocatorCount
                       : HasPendingCounts(accounts[id].kind) &&
                             AllocatorOf(accounts[id].kind) == Allocator(entry.allocator()));
  Require(is_valid, entry, kUnused);
}

// Which entries are in use is worked out again, since only the counts are sure to be whole.
void Snapshot::CheckThreads() {
  // A slot whose run is not there gets this one entry.
  const auto spare = static_cast<uint32_t>(pending.size());
  pending.push_back({.key = PendingCounts::kMarkBit});
  size_t entries_left = spare;
  for (ThreadSlot& thread : threads) {
    Require(thread.running.owner < owners.size(), thread.running.owner, kApplicationOwner);
    CheckAccount(thread.undecided.account);
    Require(AccountIn(thread.peak) < accounts.size(), thread.peak, PendingCounts::kOneStamp);
    Require(AccountIn(thread.latest_tag) < accounts.size(), thread.latest_tag, 0);
    const uint32_t count = thread.entry_count;
    if (!std::has_single_bit(count) || count > ThreadSlot::kMostEntries || count > entries_left ||
        thread.first_entry > spare - count) {
      Require(false, thread.first_entry, spare);
      thread.entry_count = 1;
    } else {
      entries_left -= count;
    }
    thread.used_words = 0;
    thread.used = {};
    for (uint32_t place = 0; place < thread.entry_count; ++place) {
      PendingCounts& entry = pending[thread.first_entry + place];
      CheckEntry(entry);
      if (!entry.IsEmpty()) thread.MarkUsed(place);
    }
  }
}

void Snapshot::CheckJournal() {
  Journal& journal = header.journal;
  if (was_moving) journal.version = header.totals.publishing_slot = 0;
  if (journal.version % 2 == 0) return;
  Require(journal.account_count <= Journal::kMaxAccounts, journal.account_count, 0);
  for (uint32_t saved = 0; saved < journal.account_count; ++saved) {
    CheckAccount(journal.accounts[saved]);
  }
  Require(journal.slot == Journal::kNoSlot || journal.slot < threads.size(), journal.slot,
          Journal::kNoSlot);
  if (journal.slot == Journal::kNoSlot) return;
  ThreadSlot& thread = threads[journal.slot];
  Require(journal.entry_place < thread.entry_count, journal.entry_place, 0);
  CheckEntry(journal.entry);
  thread.MarkUsed(journal.entry_place);
  CheckAccount(journal.undecided.account);
}

void Snapshot::Check() {
  for (const Table table : kAllTables) is_damaged = is_damaged || !HasItsMarks(source_, table);
  CheckOwners();
  CheckAccounts();
  for (Model& model : models) {
    Require(model.weights_owner < owners.size(), model.weights_owner, kRuntimeOwner);
  }
  CheckThreads();
  Require(header.route <= Route::kKernels, header.route, Route::kNone);
  Require(header.when_full <= WhenFull::kGrow, header.when_full, WhenFull::kOverwrite);
  Require(header.refusal.owner < owners.size(), header.refusal.owner, kApplicationOwner);
  CheckJournal();
}

}  // namespace tfmon::report
