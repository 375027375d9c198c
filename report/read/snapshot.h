// A private, checked and settled copy of a capture's changing tables: as if every thread had
// published its pending counts, and no change had been interrupted.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "buffer/format/tables.h"

namespace tfmon::report {

// Makes a table of items in memory. The table refers to both `items` and `count`.
template <class Item>
void PointAtItems(Chunks& table, std::vector<Item>& items, uint64_t& count) {
  count = items.size();
  table = {count,        count,        &count,
           sizeof(Item), sizeof(Item), {reinterpret_cast<std::byte*>(items.data())}};
}

// Nothing in the result is checked.
Header ReadHeader(const Tables& tables);

// False if a table of records has lost a mark. Formats 1 and 2 have none to lose.
bool HasItsMarks(const Tables& tables, Table table);

// What becomes of a thread's latest block, which may yet turn out to be a tensor or an arena.
enum class Undecided : uint8_t { kInHeap, kLeftOut };

class Snapshot {
 public:
  // `source` must outlive it. `ledger` is the writer's lock, in the writer's process.
  Snapshot(const Tables& source, Mutex<LockRank::kLedger>* ledger,
           Undecided undecided = Undecided::kInHeap);
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;

  // Every id and enumeration in these is valid.
  Header header{};
  std::vector<ThreadSlot> threads;
  std::vector<PendingCounts> pending;
  std::vector<OwnerRecord> owners;
  std::vector<Account> accounts;
  std::vector<Model> models;

  bool is_damaged = false;
  bool was_moving = false;  // The writer never held still for a whole copy.

  // Any table of records, as it is now. Its ids are not checked.
  template <Table kTable>
  std::vector<ItemOf<kTable>> Items() const {
    std::vector<ItemOf<kTable>> items(Available(kTable));
    for (size_t index = 0; index < items.size(); ++index) {
      items[index] = source_[kTable].template Read<ItemOf<kTable>>(index);
    }
    return items;
  }
  // Empty if the capture does not say.
  std::optional<int64_t> FactOf(FactKey key, uint32_t subject = 0) const;

  uint64_t Available(Table table) const { return source_.Available(table); }
  const Tables& source() const { return source_; }

  // A damaged file could name one large blob a million times, so the copies have a budget.
  std::string Copy(BlobId blob);
  template <class Item>
  std::vector<Item> CopyItems(BlobId blob) {
    const std::string bytes = Copy(blob);
    std::vector<Item> items(bytes.size() / sizeof(Item));
    bytes.copy(reinterpret_cast<char*>(items.data()), items.size() * sizeof(Item));
    return items;
  }

 private:
  void CopyTables();
  void SettleAll(Undecided undecided);

  void Check();
  void CheckThreads();
  void CheckEntry(PendingCounts& entry);
  void CheckOwners();
  void CheckAccounts();
  void CheckJournal();
  void CheckAccount(AccountId& id);
  template <class Value>
  void Require(bool is_valid, Value& field, std::type_identity_t<Value> replacement) {
    if (is_valid) return;
    field = replacement;
    is_damaged = true;
  }

  const Tables& source_;
  std::map<std::pair<FactKey, uint32_t>, OptionalInt> facts_;
  uint64_t copy_budget_;
};

}  // namespace tfmon::report
