// Gives each name, owner, account and model its one place in the capture, so that a program which
// repeats itself does not make the capture grow. When a table is full, a coarser place is returned.
#pragma once

#include <cstdint>
#include <string_view>

#include "buffer/file/storage.h"

namespace tfmon {

struct OwnerKey {
  OwnerKind kind = OwnerKind::kOp;
  ModelId model = kNoModel;
  int32_t subgraph = -1;
  int32_t node = -1;
  Phase phase = Phase::kInvoke;
  BlobId name = 0;
  uint32_t variant = 0;  // Keeps apart owners that get their names later. It is not in the capture.

  bool operator==(const OwnerKey&) const = default;
};

class Catalog {
 public:
  static constexpr size_t kMaxNameBytes = 4096;  // Longer names are cut.

  // Allocates nothing, so it can run inside the process's first malloc.
  void Open(Storage& storage);
  void Close();
  // When the heap has run out: from now on, every new key gets a coarser place.
  void StopGrowing() { Store(has_stopped_growing_, true); }

  BlobId Intern(std::string_view bytes);
  BlobId FindBlob(std::string_view bytes);  // 0 if it has not been interned.
  BlobId InternName(std::string_view name) { return Intern(name.substr(0, kMaxNameBytes)); }
  OwnerId FindOwner(const OwnerKey& key);
  // These two give kNoModel when the table is full.
  ModelId AddModel(uint64_t fingerprint);
  // The one record for all models that run through the hooks, which do not name them.
  ModelId ModelOfHooks();
  // These two give null when the table is full.
  Subgraph* FindSubgraph(OwnerId owner);
  // Its value is unknown until it is set, which takes no lock.
  Fact* FindFact(FactKey key, uint32_t subject = 0);

  AccountId HeapAccount(OwnerId owner) {
    const AccountId known = Load(storage_->owner(owner).heap_account, __ATOMIC_ACQUIRE);
    return known != 0 ? known : FindAccount(owner, AccountKind::kHeap);
  }
  // `identity` tells apart tensors that share a name.
  AccountId FindAccount(OwnerId owner, AccountKind kind, BlobId label = 0, int32_t identity = 0);
  // These give the parent when the table is full.
  AccountId FindSite(AccountId parent, BlobId stack, Sampling sampling, bool may_add = true);
  AccountId FindThreadStacks(AccountId parent, size_t stack_bytes);

  Mutex<LockRank::kCatalog>& mutex() { return mutex_; }

 private:
  struct Indexes;
  Indexes& indexes();
  template <class Index>
  bool HasRoomIn(Index& index);
  BlobId AppendBlob(std::string_view bytes);
  AccountId AppendAccount(Account account);
  ModelId AppendModel(uint64_t fingerprint);
  AccountId FindAccountLocked(const Account& wanted, int32_t identity);
  AccountId HeapAccountLocked(OwnerId owner);
  uint64_t SiteKeyOf(BlobId stack) const;

  Mutex<LockRank::kCatalog> mutex_;
  Storage* storage_ = nullptr;
  Indexes* indexes_ = nullptr;
  bool has_stopped_growing_ = false;
  // One for each kind, in the runtime's owner, for when the table of accounts is full.
  std::array<AccountId, kAccountKindCount> overflow_accounts_{};
};

}  // namespace tfmon
