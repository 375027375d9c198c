#include "shim/rss/known_memory.h"

#include <algorithm>

#include "buffer/os/padding.h"
#include "hooks/graph/graph_registry.h"
#include "hooks/xnnpack/delegate_calls.h"
#include "shim/rss/named_claims.h"

namespace tfmon {
namespace {

Part PartOf(const Storage& storage, const Account& account) {
  const auto allocator = AllocatorOf(account.kind);
  if (allocator == Allocator::kArena) return Part::kArenas;
  if (allocator == Allocator::kDynamic) return Part::kDynamicTensors;
  const OwnerRecord& owner = storage.owner(account.owner);
  if (owner.kind == OwnerKind::kDelegate) {
    const bool is_weight_cache = account.kind == AccountKind::kFileMapping;
    return owner.phase == Phase::kInit || is_weight_cache ? Part::kDelegateSetup
                                                          : Part::kDelegateWorkspace;
  }
  if (owner.kind == OwnerKind::kOp) return Part::kKernelState;
  const bool is_runtimes = owner.kind == OwnerKind::kRuntime;
  // Models are known by their paths. What else the runtime maps is a delegate's weight cache,
  // unless NameClaims finds constants in it.
  if (account.kind == AccountKind::kFileMapping)
    return is_runtimes ? Part::kDelegateSetup : Part::kOtherFiles;
  if (is_runtimes) return Part::kRuntime;
  return allocator ? Part::kApplicationHeap : Part::kOtherAnonymous;
}

Part PartOf(const Storage& storage, const Mapping& mapping) {
  if (mapping.use == MappingUse::kStack) return Part::kStacks;
  if (mapping.account != 0) {
    const Account& account = storage.account(mapping.account);
    return PartOf(storage, account.parent != 0 ? storage.account(account.parent) : account);
  }
  return mapping.use == MappingUse::kFile ? Part::kOtherFiles : Part::kOtherAnonymous;
}

Detail DetailOfBlock(const Storage& storage, const Account& account) {
  const OwnerRecord& owner = storage.owner(account.owner);
  return owner.kind == OwnerKind::kOp && storage.Blob(owner.name) == "ASSIGN_VARIABLE"
             ? Detail::kVariables
             : Detail::kNone;
}

// XNNPACK maps nothing else.
Detail DetailOf(const Storage& storage, const Mapping& mapping) {
  if (mapping.account == 0 || PartOf(storage, mapping) != Part::kDelegateSetup)
    return Detail::kNone;
  const OwnerRecord& owner = storage.owner(storage.account(mapping.account).owner);
  return owner.kind == OwnerKind::kRuntime || IsXnnpack(owner.name) ? Detail::kWeightCache
                                                                    : Detail::kNone;
}

void AddBlocks(const Recorder& recorder, KnownMemory& known) {
  const Storage& storage = recorder.storage;
  for (AccountId id = 1; id < storage.Count(Table::kAccounts); ++id) {
    const Account& account = storage.account(id);
    if (account.parent != 0 || !AllocatorOf(account.kind)) continue;
    known.small_bytes[static_cast<size_t>(PartOf(storage, account))] +=
        Load(account.counters.live_bytes);
    known.live_blocks +=
        static_cast<int64_t>(Load(account.counters.allocations) - Load(account.counters.frees));
  }
  recorder.blocks.ForEachLargeBlock([&](uintptr_t address, Block block) {
    if (block.account >= storage.Count(Table::kAccounts)) return;
    const Part part = PartOf(storage, storage.account(block.account));
    known.claims.push_back({{address, static_cast<uintptr_t>(address + block.bytes)},
                            part,
                            DetailOfBlock(storage, storage.account(block.account))});
    known.small_bytes[static_cast<size_t>(part)] -= static_cast<int64_t>(block.bytes);
    known.large_block_starts.push_back(address);
  });
}

// Millions of tiny blocks have twice the usual padding, which would pass for free memory.
void MeasurePadding(const Recorder& recorder, KnownMemory& known) {
  constexpr int64_t kLeastBlocks = 100'000;
  if (known.live_blocks < kLeastBlocks) return;
  int64_t blocks = 0;
  int64_t padding = 0;
  recorder.blocks.ForSomeSmallBlocks([&](int64_t bytes) {
    ++blocks;
    padding += GlibcPaddingOf(bytes, sizeof(void*));
  });
  if (blocks != 0) known.padding_per_block = (padding + blocks - 1) / blocks;
}

void AddMappings(const Storage& storage, MappingTable& mappings, KnownMemory& known) {
  const Lock lock(mappings.mutex());
  for (const Mapping& mapping : mappings.Runs()) {
    (mapping.use == MappingUse::kAllocator ? known.allocator_mappings : known.claims)
        .push_back({mapping.range, PartOf(storage, mapping), DetailOf(storage, mapping)});
  }
}

void AddObjects(Monitor& monitor, KnownMemory& known) {
  monitor.objects.ForEach([&](const KnownObject& object) {
    const AddressRange extent = object.image.extent();
    const Part part = monitor.own_code.Contains(extent.begin) ? Part::kTfmon : Part::kCode;
    known.objects.push_back({{extent.begin & -PageBytes(), extent.end}, part});
    if (object.anonymous_data.size() != 0) known.claims.push_back({object.anonymous_data, part});
  });
}

}  // namespace

KnownMemory GatherKnownMemory(Recorder& recorder, Monitor& monitor,
                              const std::vector<AddressRange>& private_heap) {
  const Storage& storage = recorder.storage;
  KnownMemory known{
      .is_next_glibc = monitor.is_next_glibc,
      .are_blocks_whole = (Load(recorder.header().limitations) & kUncountedBlocks) == 0,
      .is_tfmons =
          [&](uintptr_t address) {
            return recorder.blocks.Owns(address) || recorder.storage.Owns(address);
          },
      .has_had_blocks_near =
          [&](uintptr_t address) {
            return recorder.blocks.QuickCell(reinterpret_cast<void*>(address)) != nullptr;
          }};
  for (uint64_t id = 0; id < storage.Count(Table::kModels); ++id) {
    known.model_paths.emplace(storage.Blob(storage.model(id).path));
  }
  AddBlocks(recorder, known);
  if (monitor.is_on_glibc_heap) MeasurePadding(recorder, known);
  AddMappings(storage, monitor.mappings, known);
  AddObjects(monitor, known);
  for (const AddressRange range : private_heap) known.claims.push_back({range, Part::kTfmon});
  std::sort(known.claims.begin(), known.claims.end(),
            [](const Claim& a, const Claim& b) { return a.range.begin < b.range.begin; });
  const std::vector<NamedRange> named = [] {
    const Lock lock(g_graphs.mutex());
    return g_graphs.NamedRanges();
  }();
  NameClaims(named, known.claims);
  known.linked_models = LinkedModels(named, known.objects);
  std::sort(known.large_block_starts.begin(), known.large_block_starts.end());
  return known;
}

}  // namespace tfmon
