#include "shim/rss/known_memory.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "buffer/os/padding.h"
#include "hooks/graph/graph_registry.h"
#include "hooks/xnnpack/delegate_calls.h"
#include "shim/heap/private_heap.h"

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
  // unless a model's constants lie in it.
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

// The only file that XNNPACK maps is its weight cache.
Detail DetailOf(const Storage& storage, const Mapping& mapping) {
  if (mapping.account == 0 || PartOf(storage, mapping) != Part::kDelegateSetup)
    return Detail::kNone;
  const OwnerRecord& owner = storage.owner(storage.account(mapping.account).owner);
  return owner.kind == OwnerKind::kRuntime || IsXnnpack(owner.name) ? Detail::kWeightCache
                                                                    : Detail::kNone;
}

using RangeKind = ClassifiedRange::Kind;

// What each piece of work is charged, in nanoseconds.
constexpr int64_t kAccountCost = 25;
constexpr int64_t kLookupCost = 150;
constexpr int64_t kSpanCost = 2;
constexpr int64_t kPaddingSampleCost = 60'000;

// These two hold most of what changes outside ops, so they are read afresh for every sum.
constexpr std::array<AccountId, 2> kAlwaysCurrent = {kApplicationAccount, kRuntimeAccount};

bool IsWithin(AddressRange inner, AddressRange outer) {
  return outer.begin <= inner.begin && inner.end <= outer.end;
}

bool IsProgramsBuffer(Detail detail) {
  return detail == Detail::kTensorBuffers || detail == Detail::kKvCache ||
         detail == Detail::kModelBuffer;
}

// The program can put its buffers anywhere, but a delegate's are whole blocks of its own. A named
// range that fits nothing has been freed.
bool Fits(const NamedRange& named, const ClassifiedRange& holder) {
  if (named.detail == Detail::kNone || !IsWithin(named.range, holder.range)) return false;
  if (holder.kind == RangeKind::kObject) return named.detail == Detail::kModelBuffer;
  if (IsProgramsBuffer(named.detail)) return holder.part != Part::kModelMappings;
  return (holder.part == Part::kDelegateSetup || holder.part == Part::kDelegateWorkspace) &&
         IsWithin(holder.range, named.range);
}

std::optional<ClassifiedRange> Classify(const BlockMap::Found& found) {
  const Storage& storage = g_recorder.storage;
  if (found.block.account == 0 || found.block.account >= storage.Count(Table::kAccounts))
    return std::nullopt;
  const Account& account = storage.account(found.block.account);
  return ClassifiedRange{{found.address, static_cast<uintptr_t>(found.address + found.block.bytes)},
                         PartOf(storage, account),
                         DetailOfBlock(storage, account)};
}

void AddAccount(AccountId id, CountedMemory& sums) {
  const Storage& storage = g_recorder.storage;
  const Account& account = storage.account(id);
  const int64_t bytes = Load(account.counters.live_bytes);
  if (account.parent != 0) return;
  if (AllocatorOf(account.kind)) {
    constexpr uint64_t kMostPaddingBytes = 4 * sizeof(void*);
    const uint64_t with_padding =
        Load(account.counters.allocated_bytes) + Load(account.counters.frees) * kMostPaddingBytes;
    sums.freed_bytes += static_cast<int64_t>(with_padding) - bytes;
  }
  if (bytes == 0) return;
  const auto part = static_cast<size_t>(PartOf(storage, account));
  if (account.kind == AccountKind::kFileMapping) {
    sums.file_mappings[part] += bytes;
  } else if (!AllocatorOf(account.kind)) {
    sums.anonymous_mappings[part] += bytes;
  } else {
    sums.heap[part] += bytes;
    if (bytes >= static_cast<int64_t>(BlockMap::kSmallLimit))
      sums.named_blocks[static_cast<size_t>(DetailOfBlock(storage, account))][part] += bytes;
    sums.live_blocks +=
        static_cast<int64_t>(Load(account.counters.allocations) - Load(account.counters.frees));
  }
}

}  // namespace

std::optional<NamedRange> NamedRangeCursor::Next(WorkBudget& budget) {
  budget.Charge(kLookupCost);
  if (ranges_.empty() && !is_at_end_) {
    std::unique_lock lock(g_graphs.mutex(), std::defer_lock);
    if (!budget.IsStep()) {
      lock.lock();
    } else if (!lock.try_lock()) {
      budget.Abandon();
      return std::nullopt;
    }
    is_at_end_ = !g_graphs.AppendNamedRanges(next_interpreter_++, ranges_);
    // They are taken from the back, and the first name of a block is the one that counts.
    std::reverse(ranges_.begin(), ranges_.end());
    // Only large blocks are measured one by one.
    std::erase_if(ranges_, [](const NamedRange& named) {
      return named.detail != Detail::kNone && !IsProgramsBuffer(named.detail) &&
             named.range.size() < BlockMap::kSmallLimit;
    });
  }
  if (ranges_.empty()) return std::nullopt;
  const NamedRange named = ranges_.back();
  ranges_.pop_back();
  return named;
}

void ProcessRanges::Restart() {
  next_model_ = 0;
  named_cursor_ = {};
  named_.clear();
  block_ = mapping_ = {};
}

bool ProcessRanges::ListObjects(WorkBudget& budget) {
  objects_.clear();
  const auto add = [&](const KnownObject& object) {
    const AddressRange extent = object.image.extent();
    objects_.push_back(
        {.range = {extent.begin & -PageBytes(), RoundUpToPages(extent.end)},
         .part = g_monitor.own_code.Contains(extent.begin) ? Part::kTfmon : Part::kCode,
         .kind = RangeKind::kObject});
  };
  if (!g_monitor.objects.TryForEach(!budget.IsStep(), add)) return false;
  for (const AddressRange range : PrivateHeapMappings())
    objects_.push_back(
        {.range = range, .part = Part::kTfmon, .kind = RangeKind::kAnonymousMapping});
  std::sort(objects_.begin(), objects_.end(),
            [](const auto& a, const auto& b) { return a.range.begin > b.range.begin; });
  budget.Charge(std::ssize(objects_) * kLookupCost);
  return true;
}

bool ProcessRanges::Prepare(WorkBudget& budget) {
  const Storage& storage = g_recorder.storage;
  for (; next_model_ < storage.Count(Table::kModels); ++next_model_) {
    if (budget.IsSpent()) return false;
    budget.Charge(2 * kLookupCost);
    const BlobId name = Load(storage.model(next_model_).path);
    if (const std::string_view path = storage.Blob(name); !path.empty() && ModelAt(path) == 0)
      model_paths_.emplace(path, name);
  }
  while (!named_cursor_.IsAtEnd()) {
    if (budget.IsSpent()) return false;
    if (const auto named = named_cursor_.Next(budget)) named_.emplace(named->range.begin, *named);
  }
  return ListObjects(budget);
}

void ProcessRanges::FindBlock(uintptr_t from, WorkBudget& budget) {
  const BlockMap::Found found = g_recorder.blocks.FindLargeBlock(from);
  block_ = Classify(found).value_or(ClassifiedRange{{found.address, found.address}});
  // An address that holds a block of no known account must not be found again.
  if (block_.range.size() == 0 && found.block.account != 0)
    block_.range = {found.address + 1, found.address + 1};
  const size_t records = std::min<uintptr_t>((found.address - from) / BlockMap::kSmallLimit, 256);
  const size_t spans = found.block.account == 0 ? g_recorder.blocks.SpanCount() : 0;
  budget.Charge(kLookupCost + static_cast<int64_t>(records + spans) * kSpanCost);
}

void ProcessRanges::FindMapping(uintptr_t from, WorkBudget& budget) {
  budget.Charge(2 * kLookupCost);
  const std::optional<Mapping> mapping = [&] {
    const Lock lock(g_monitor.mappings.mutex());
    return g_monitor.mappings.FirstEndingAfter(from);
  }();
  if (!mapping) {
    mapping_ = {{UINTPTR_MAX, UINTPTR_MAX}};
    return;
  }
  const Storage& storage = g_recorder.storage;
  mapping_ = {
      mapping->range,
      mapping->use == MappingUse::kAllocator ? Part::kAllocatorFree : PartOf(storage, *mapping),
      DetailOf(storage, *mapping),
      mapping->use == MappingUse::kFile ? RangeKind::kFileMapping : RangeKind::kAnonymousMapping};
  if (mapping_.kind != RangeKind::kFileMapping) return;
  // A file that holds a model, or a model's constants, is no weight cache.
  const auto named = named_.lower_bound(mapping->range.begin);
  if (named == named_.end() || !IsWithin(named->second.range, mapping->range)) return;
  if (named->second.detail == Detail::kModelBuffer ||
      (named->second.detail == Detail::kNone && mapping_.detail == Detail::kWeightCache)) {
    mapping_.part = Part::kModelMappings;
    mapping_.detail = Detail::kNone;
  }
}

// Cuts `piece` at the next named range in `whole`, or gives it that range's detail. Returns false
// if the budget ran out first.
bool ProcessRanges::ApplyName(const ClassifiedRange& whole, ClassifiedRange& piece,
                              WorkBudget& budget) {
  for (; !named_.empty() && named_.begin()->first < piece.range.end; named_.erase(named_.begin())) {
    const NamedRange& named = named_.begin()->second;
    if (named.range.end <= piece.range.begin || !Fits(named, whole)) {
      if (budget.IsSpent()) return false;
      budget.Charge(kLookupCost);
    } else if (named.range.begin > piece.range.begin) {
      piece.range.end = named.range.begin;
      break;
    } else {
      const bool is_linked = whole.kind == RangeKind::kObject;
      piece.range.end = std::min(piece.range.end, named.range.end);
      piece.detail = is_linked ? Detail::kLinkedModel : named.detail;
      if (is_linked) piece.part = Part::kModelMappings;
      break;
    }
  }
  return true;
}

std::optional<ClassifiedRange> ProcessRanges::Find(AddressRange& within, WorkBudget& budget) {
  const uintptr_t from = within.begin;
  if (block_.range.end <= from) FindBlock(from, budget);
  if (mapping_.range.end <= from) FindMapping(from, budget);
  while (!objects_.empty() && objects_.back().range.end <= from) objects_.pop_back();

  // Earlier kinds lie within later ones: a block in its allocator's mapping, and a small mapping
  // between an object's segments.
  uintptr_t end = within.end;
  for (const ClassifiedRange* whole :
       {&block_, &mapping_, objects_.empty() ? nullptr : &objects_.back()}) {
    if (whole == nullptr) continue;
    if (whole->range.begin > from) {
      end = std::min(end, whole->range.begin);
      continue;
    }
    ClassifiedRange piece = *whole;
    piece.range = {from, std::min(end, whole->range.end)};
    return ApplyName(*whole, piece, budget) ? std::optional(piece) : std::nullopt;
  }
  within.begin = end;
  return std::nullopt;
}

BlobId ProcessRanges::ModelAt(std::string_view path) const {
  const auto found = model_paths_.find(path);
  return found != model_paths_.end() ? found->second : 0;
}

bool ProcessRanges::IsTfmons(uintptr_t address, WorkBudget& budget) const {
  budget.Charge(kLookupCost + static_cast<int64_t>(g_recorder.blocks.SpanCount()) * kSpanCost);
  return g_recorder.blocks.Owns(address) || g_recorder.storage.Owns(address);
}

bool ProcessRanges::HasHadBlocksNear(uintptr_t address) const {
  return g_recorder.blocks.QuickCell(reinterpret_cast<void*>(address)) != nullptr;
}

bool ProcessRanges::IsAllocatorGlibcs() const { return g_monitor.is_next_glibc; }

// A file that the runtime has mapped counts as a weight cache, until constants are found in it.
void AccountSums::AddConstant(uintptr_t address) {
  const Lock lock(g_monitor.mappings.mutex());
  const std::optional<Mapping> mapping = g_monitor.mappings.Find(address);
  if (!mapping || mapping->use != MappingUse::kFile ||
      DetailOf(g_recorder.storage, *mapping) != Detail::kWeightCache ||
      !named_starts_.insert(mapping->range.begin).second)
    return;
  const auto bytes = static_cast<int64_t>(mapping->range.size());
  partial_.file_mappings[static_cast<size_t>(Part::kDelegateSetup)] -= bytes;
  partial_.file_mappings[static_cast<size_t>(Part::kModelMappings)] += bytes;
}

void AccountSums::AddNamed(const NamedRange& named) {
  if (named.detail == Detail::kNone) return AddConstant(named.range.begin);
  // A program's buffer may follow a header, as in Python's bytes, or be aligned within its block.
  const uintptr_t slack = IsProgramsBuffer(named.detail) ? BlockMap::kSmallLimit - 1 : 0;
  const auto block = Classify(g_recorder.blocks.FindLargeBlock(named.range.begin - slack));
  if (!block || !Fits(named, *block) || !named_starts_.insert(named.range.begin).second) return;
  partial_.named_blocks[static_cast<size_t>(named.detail)][static_cast<size_t>(block->part)] +=
      static_cast<int64_t>(named.range.size());
}

const CountedMemory& AccountSums::Current() {
  constexpr auto kOwn = static_cast<size_t>(Part::kTfmon);
  const Storage& storage = g_recorder.storage;
  CountedMemory& sums = current_ = whole_;
  for (const AccountId id : kAlwaysCurrent) AddAccount(id, sums);
  sums.are_blocks_whole = (Load(g_recorder.header().limitations) & kUncountedBlocks) == 0;
  sums.anonymous_mappings[kOwn] = static_cast<int64_t>(g_private_heap.MappedBytes());
  for (const Table table : kAllTables) {
    const uint64_t items = std::min(storage.Count(table), storage.Capacity(table));
    sums.file_mappings[kOwn] += static_cast<int64_t>(items * SpecOf(table).stride);
  }
  return sums;
}

bool AccountSums::Advance(WorkBudget& budget) {
  const auto restart = [&] {
    ResetInPlace(partial_);
    next_account_ = 1;
    named_cursor_ = {};
    named_starts_.clear();
  };
  if (!budget.IsStep()) restart();
  for (; next_account_ < g_recorder.storage.Count(Table::kAccounts); ++next_account_) {
    if (budget.IsSpent()) return false;
    budget.Charge(kAccountCost);
    if (std::count(kAlwaysCurrent.begin(), kAlwaysCurrent.end(), next_account_) == 0)
      AddAccount(next_account_, partial_);
  }
  while (!named_cursor_.IsAtEnd()) {
    if (budget.IsSpent()) return false;
    if (const auto named = named_cursor_.Next(budget)) AddNamed(*named);
  }
  partial_.padding_per_block = whole_.padding_per_block;
  whole_ = partial_;
  restart();
  return true;
}

bool AccountSums::MeasurePadding(WorkBudget& budget) {
  constexpr int64_t kLeastBlocks = 100'000;
  constexpr size_t kMostSampledSpans = 32;
  if (Current().live_blocks < kLeastBlocks || !g_monitor.is_on_glibc_heap) return true;
  const size_t spans = g_recorder.blocks.SpanCount();
  for (; next_span_ < spans; next_span_ += spans / kMostSampledSpans + 1) {
    if (budget.IsSpent()) return false;
    g_recorder.blocks.ForSomeSmallBlocks(next_span_, [&](int64_t bytes) {
      ++sampled_blocks_;
      sampled_padding_ += GlibcPaddingOf(bytes, sizeof(void*));
    });
    budget.Charge(kPaddingSampleCost);
  }
  if (sampled_blocks_ != 0)
    whole_.padding_per_block = (sampled_padding_ + sampled_blocks_ - 1) / sampled_blocks_;
  next_span_ = sampled_blocks_ = sampled_padding_ = 0;
  return true;
}

}  // namespace tfmon
