// Gives each name, row, account and model its one place in the capture, so that a program which
// repeats itself does not make the capture grow. When a table is full, a coarser place is returned.
#pragma once

#include <cstdint>
#include <string_view>

#include "buffer/storage.h"

namespace tfmon {

// The heap accounts of the first two rows.
inline constexpr AccountId kApplicationAccount = 1;
inline constexpr AccountId kRuntimeAccount = 2;

struct RowKey {
  RowKind kind = RowKind::kOp;
  ModelId model = kNoModel;
  int32_t subgraph = -1;
  int32_t node = -1;
  Phase phase = Phase::kInvoke;
  BlobId name = 0;

  bool operator==(const RowKey&) const = default;
};

class Catalog {
 public:
  static constexpr size_t kMaxNameBytes = 4096;  // Longer names are cut.

  // Allocates nothing, so it can run inside the process's first malloc.
  void Open(Storage& storage);
  void Close();

  BlobId Intern(std::string_view bytes);
  BlobId InternName(std::string_view name) { return Intern(name.substr(0, kMaxNameBytes)); }
  RowId FindRow(const RowKey& key);
  // `variant` keeps apart models that have one fingerprint. The capture does not hold it.
  ModelId FindModel(uint64_t fingerprint, uint64_t variant = 0);
  // Null when the table is full.
  Subgraph* FindSubgraph(RowId row);

  AccountId HeapAccount(RowId row) {
    const AccountId known = Load(storage_->row(row).heap_account, __ATOMIC_ACQUIRE);
    return known != 0 ? known : FindAccount(row, AccountKind::kHeap);
  }
  // `identity` tells apart tensors that share a name.
  AccountId FindAccount(RowId row, AccountKind kind, BlobId label = 0, int32_t identity = 0);

  Mutex& mutex() { return mutex_; }

 private:
  struct Indexes;
  Indexes& indexes();
  BlobId AppendBlob(std::string_view bytes);
  AccountId AppendAccount(RowId row, AccountKind kind, BlobId label, AccountId parent);
  AccountId HeapAccountLocked(RowId row);

  Mutex mutex_;
  Storage* storage_ = nullptr;
  Indexes* indexes_ = nullptr;
  // One for each kind, in the runtime's row, for when the table of accounts is full.
  std::array<AccountId, kAccountKindCount> overflow_accounts_{};
};

}  // namespace tfmon
