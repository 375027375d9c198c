// Looks items up by their keys, in private indexes, and appends those that are new.
#include "buffer/record/catalog.h"

#include <cstring>
#include <map>
#include <new>
#include <optional>
#include <vector>

#include "buffer/format/python_frame.h"
#include "buffer/os/dense_map.h"

namespace tfmon {
namespace {

struct AccountKey {
  OwnerId owner;
  AccountId parent;
  AccountKind kind;
  BlobId label;
  int32_t identity;

  bool operator==(const AccountKey&) const = default;
};

struct KeyHash {
  template <class... Fields>
  static size_t Mix(Fields... fields) {
    uint64_t hash = 0;
    ((hash = (hash ^ static_cast<uint32_t>(fields)) * 0x9E3779B97F4A7C15), ...);
    return hash ^ hash >> 32;
  }
  size_t operator()(const OwnerKey& key) const noexcept {
    return Mix(key.model, key.subgraph, key.node, key.phase, key.name, key.variant);
  }
  size_t operator()(const AccountKey& key) const noexcept {
    return Mix(key.owner, key.parent, key.kind, key.label, key.identity);
  }
};

}  // namespace

struct Catalog::Indexes {
  DenseMap<std::string_view, BlobId> blobs;  // The keys point into the capture.
  DenseMap<OwnerKey, OwnerId, KeyHash> owners;
  DenseMap<AccountKey, AccountId, KeyHash> accounts;
  std::optional<ModelId> model_of_hooks;
  DenseMap<OwnerId, Subgraph*> subgraphs;
  std::map<uint64_t, Fact*> facts;
  std::map<std::pair<AccountId, uint64_t>, AccountId> site_heads;
};

void Catalog::Open(Storage& storage) {
  storage_ = &storage;
  AppendBlob({});
  storage.Append<Table::kAccounts>({.model = kNoModel});
  for (const auto kind : {OwnerKind::kApplication, OwnerKind::kRuntime}) {
    const BlobId name = AppendBlob(kind == OwnerKind::kApplication ? "application" : "runtime");
    HeapAccountLocked(storage.Append<Table::kOwners>({.name = name,
                                                      .subgraph = -1,
                                                      .node = -1,
                                                      .model = kNoModel,
                                                      .kind = kind,
                                                      .phase = Phase::kInvoke}));
  }
  overflow_accounts_[0] = kRuntimeAccount;
  for (auto kind = static_cast<size_t>(AccountKind::kTensor); kind < kAccountKindCount; ++kind) {
    if (IsShare(static_cast<AccountKind>(kind))) continue;
    overflow_accounts_[kind] =
        AppendAccount({.owner = kRuntimeOwner, .kind = static_cast<AccountKind>(kind)});
  }
  Fact version{.key = FactKey::kLibraryVersion};
  version.value.Set(AppendBlob(TFMON_VERSION));
  storage.Append<Table::kFacts>(version);
  Fact pointer{.key = FactKey::kPointerBytes};
  pointer.value.Set(sizeof(void*));
  storage.Append<Table::kFacts>(pointer);
}

void Catalog::Close() {
  delete indexes_;
  indexes_ = nullptr;
}

Catalog::Indexes& Catalog::indexes() {
  if (indexes_ == nullptr) indexes_ = new Indexes;
  return *indexes_;
}

BlobId Catalog::AppendBlob(std::string_view bytes) {
  const auto length = static_cast<uint32_t>(bytes.size());
  const int64_t start =
      storage_->AppendRun<Table::kBlobs>(sizeof length + length, [&](char* place) {
        std::memcpy(place, &length, sizeof length);
        bytes.copy(place + sizeof length, length);
      });
  return std::max<int64_t>(start, 0);
}

// An index can be too large for the heap's reserve.
template <class Index>
bool Catalog::HasRoomIn(Index& index) {
  try {
    if (Load(has_stopped_growing_)) return false;
    index.MakeRoom(1);
    return true;
  } catch (const std::bad_alloc&) {
    storage_->Note(Limitation::kTablesFull);
    StopGrowing();
    return false;
  }
}

BlobId Catalog::Intern(std::string_view bytes) {
  if (bytes.empty()) return 0;
  const Lock lock(mutex_);
  auto& blobs = indexes().blobs;
  if (const auto found = blobs.find(bytes); found != blobs.end()) return found->second;
  const BlobId id = HasRoomIn(blobs) ? AppendBlob(bytes) : 0;
  if (id != 0) blobs[storage_->Blob(id)] = id;
  return id;
}

BlobId Catalog::FindBlob(std::string_view bytes) {
  const Lock lock(mutex_);
  const auto found = indexes().blobs.find(bytes);
  return found != indexes().blobs.end() ? found->second : 0;
}

OwnerId Catalog::FindOwner(const OwnerKey& key) {
  const Lock lock(mutex_);
  auto& owners = indexes().owners;
  if (const auto found = owners.find(key); found != owners.end()) return found->second;
  const OwnerId coarser = key.kind == OwnerKind::kScope ? kApplicationOwner : kRuntimeOwner;
  if (!HasRoomIn(owners)) return coarser;
  const int64_t id = storage_->Append<Table::kOwners>({.name = key.name,
                                                       .subgraph = key.subgraph,
                                                       .node = key.node,
                                                       .model = key.model,
                                                       .kind = key.kind,
                                                       .phase = key.phase});
  if (id < 0) return coarser;
  return owners[key] = id;
}

ModelId Catalog::AppendModel(uint64_t fingerprint) {
  const int64_t id = storage_->Append<Table::kModels>({.fingerprint = fingerprint});
  return id < 0 ? kNoModel : static_cast<ModelId>(id);
}

ModelId Catalog::AddModel(uint64_t fingerprint) {
  const Lock lock(mutex_);
  return AppendModel(fingerprint);
}

ModelId Catalog::ModelOfHooks() {
  const Lock lock(mutex_);
  std::optional<ModelId>& model = indexes().model_of_hooks;
  if (!model) model = AppendModel(0);
  return *model;
}

Subgraph* Catalog::FindSubgraph(OwnerId owner) {
  if (storage_->owner(owner).kind != OwnerKind::kSubgraph) return nullptr;
  const Lock lock(mutex_);
  auto& subgraphs = indexes().subgraphs;
  if (const auto found = subgraphs.find(owner); found != subgraphs.end()) return found->second;
  if (!HasRoomIn(subgraphs)) return nullptr;
  const int64_t id = storage_->Append<Table::kSubgraphs>({.owner = owner});
  if (id < 0) return nullptr;
  return subgraphs[owner] = &storage_->At<Table::kSubgraphs>(id);
}

Fact* Catalog::FindFact(FactKey key, uint32_t subject) {
  const Lock lock(mutex_);
  Fact*& fact = indexes().facts[uint64_t{static_cast<uint32_t>(key)} << 32 | subject];
  if (fact != nullptr) return fact;
  const int64_t id = storage_->Append<Table::kFacts>({.key = key, .subject = subject});
  return fact = id < 0 ? nullptr : &storage_->At<Table::kFacts>(id);
}

AccountId Catalog::AppendAccount(Account account) {
  account.model = storage_->owner(account.owner).model;
  const int64_t id = storage_->Append<Table::kAccounts>(account);
  return id < 0 ? 0 : id;
}

AccountId Catalog::HeapAccountLocked(OwnerId owner) {
  AccountId& known = storage_->owner(owner).heap_account;
  if (known != 0) return known;
  const AccountId id = AppendAccount({.owner = owner, .kind = AccountKind::kHeap});
  Store(known, id != 0 ? id : overflow_accounts_[0], __ATOMIC_RELEASE);
  return known;
}

AccountId Catalog::FindAccountLocked(const Account& wanted, int32_t identity) {
  const AccountKey key{wanted.owner, wanted.parent, wanted.kind, wanted.label, identity};
  auto& accounts = indexes().accounts;
  if (const auto found = accounts.find(key); found != accounts.end()) return found->second;
  const AccountId id = HasRoomIn(accounts) ? AppendAccount(wanted) : 0;
  if (id != 0) return accounts[key] = id;
  return wanted.parent != 0 ? wanted.parent : overflow_accounts_[static_cast<size_t>(wanted.kind)];
}

AccountId Catalog::FindAccount(OwnerId owner, AccountKind kind, BlobId label, int32_t identity) {
  const Lock lock(mutex_);
  if (kind == AccountKind::kHeap) return HeapAccountLocked(owner);
  return FindAccountLocked({.owner = owner, .label = label, .kind = kind}, identity);
}

// Stacks with the same key are one site. No blob's id is the entry of a Python frame.
uint64_t Catalog::SiteKeyOf(BlobId stack) const {
  const std::string_view bytes = storage_->Blob(stack);
  std::vector<uint64_t> copy(bytes.size() / sizeof(uint64_t));
  bytes.copy(reinterpret_cast<char*>(copy.data()), bytes.size());
  const std::span<const uint64_t> entries(copy);
  const auto users =
      FindUsersEntry(entries, [&](BlobId names) { return FileInNames(storage_->Blob(names)); });
  return users != entries.end() ? *users : stack;
}

AccountId Catalog::FindSite(AccountId parent, BlobId stack, Sampling sampling, bool may_add) {
  const Account& whole = storage_->account(parent);
  const auto kind =
      whole.kind == AccountKind::kHeap ? AccountKind::kCallSite : AccountKind::kMappingSite;
  const AccountKey key{whole.owner, parent, kind, stack, static_cast<int32_t>(sampling)};
  const Lock lock(mutex_);
  auto& accounts = indexes().accounts;
  if (const auto found = accounts.find(key); found != accounts.end()) return found->second;
  if (!may_add || !HasRoomIn(accounts)) return parent;
  AccountId& head = indexes().site_heads[{parent, SiteKeyOf(stack)}];
  const auto next_id = static_cast<AccountId>(storage_->Count(Table::kAccounts));
  const AccountId id = AppendAccount({.owner = whole.owner,
                                      .parent = parent,
                                      .label = stack,
                                      .kind = kind,
                                      .sampling = sampling,
                                      .site = {.head = head != 0 ? head : next_id}});
  if (id == 0) return parent;
  if (head == 0) head = id;
  return accounts[key] = id;
}

AccountId Catalog::FindThreadStacks(AccountId parent, size_t stack_bytes) {
  const Lock lock(mutex_);
  return FindAccountLocked({.largest_block = static_cast<int64_t>(stack_bytes),
                            .owner = storage_->account(parent).owner,
                            .parent = parent,
                            .kind = AccountKind::kThreadStacks},
                           static_cast<int32_t>(stack_bytes / PageBytes()));
}

}  // namespace tfmon
