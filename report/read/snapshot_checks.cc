// Checks a snapshot's marks, ids and enumerations. A wrong one is damage, and gets a harmless
// value.
#include <algorithm>

#include "report/read/snapshot.h"

namespace tfmon::report {

template <class Value>
void Snapshot::Require(bool is_valid, Value& field, std::type_identity_t<Value> replacement) {
  if (is_valid) return;
  field = replacement;
  is_damaged = true;
}

void Snapshot::CheckMarks() {
  for (const Table table : kAllTables) {
    const Chunks& chunks = source_[table];
    // Tables that were upgraded from an older format have no marks.
    if (SpecOf(table).kind != TableKind::kRecords || chunks.stride == chunks.item_bytes) continue;
    const uint64_t count = Available(table);
    for (uint64_t index = 0; index < count; ++index) {
      if (chunks.MarkAt(index) != MarkOf(index)) is_damaged = true;
    }
  }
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

void Snapshot::CheckJournal() {
  Journal& journal = header.journal;
  if (was_moving) journal.version = 0;
  if (journal.version % 2 == 0) return;
  Require(journal.account_count <= Journal::kMaxAccounts, journal.account_count, 0);
  for (uint32_t saved = 0; saved < journal.account_count; ++saved) {
    CheckAccount(journal.accounts[saved]);
  }
  Require(journal.slot == Journal::kNoSlot || journal.slot < threads.size(), journal.slot,
          Journal::kNoSlot);
  if (journal.slot == Journal::kNoSlot) return;
  Require(journal.entry_index < ThreadSlot::kEntries, journal.entry_index, 0);
  CheckAccount(journal.entry.account);
  CheckAccount(journal.undecided.account);
}

void Snapshot::Check() {
  CheckMarks();
  CheckOwners();
  CheckAccounts();
  for (Model& model : models) {
    Require(model.weights_owner < owners.size(), model.weights_owner, kRuntimeOwner);
  }
  for (ThreadSlot& thread : threads) {
    Require(thread.owner < owners.size(), thread.owner, kApplicationOwner);
    Require(thread.open_entry < ThreadSlot::kEntries, thread.open_entry, 0);
    for (PendingCounts& entry : thread.pending) CheckAccount(entry.account);
    CheckAccount(thread.undecided.account);
  }
  Require(header.route <= Route::kKernels, header.route, Route::kNone);
  Require(header.when_full <= WhenFull::kGrow, header.when_full, WhenFull::kOverwrite);
  Require(header.refusal.owner < owners.size(), header.refusal.owner, kApplicationOwner);
  CheckJournal();
}

}  // namespace tfmon::report
