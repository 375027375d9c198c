#include "hooks/apply/loads.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "buffer/os/kernel_copier.h"
#include "buffer/os/page_map.h"
#include "buffer/os/process_maps.h"
#include "buffer/os/short_file.h"
#include "hooks/apply/large_blocks.h"
#include "hooks/apply/weight_cache.h"
#include "hooks/graph/model_file.h"
#include "hooks/tflite/subgraph_reader.h"

namespace tfmon {
namespace {

// A smaller model is not worth a reading of /proc, or a note.
constexpr size_t kLeastModelBytes = 256 << 10;

constinit WeightCache* g_weight_cache = nullptr;
constinit uint64_t g_latest_load = 0;
constinit uint32_t g_told_obstacles = 0;
constinit bool g_has_seen_xnnpack = false;

bool IsAsked(ApplyKey key) { return (g_monitor.applied_keys & key) != 0; }

uint64_t NewLoadId() { return __atomic_add_fetch(&g_latest_load, 1, __ATOMIC_RELAXED); }

// The graph may have ended, so the kernel compares.
bool IsDelegateStillAtWork(const DelegateLoad& load) {
  return HoldsWord(reinterpret_cast<uintptr_t>(&load.context->replace_nodes),
                   reinterpret_cast<uintptr_t>(load.replacement));
}

bool IsXnnpacksKernel(const void* registration) {
  constexpr std::string_view kName = "TfLiteXNNPackDelegate";
  const char* name = nullptr;
  std::memcpy(static_cast<void*>(&name),
              static_cast<const char*>(registration) + offsetof(abi::Registration, custom_name),
              sizeof name);
  return KernelCopier().ReadText(name, kName.size() + 1) == kName;
}

AddressRange WholePagesIn(AddressRange range) {
  const uintptr_t begin = RoundUpToPages(range.begin);
  return {begin, std::max<uintptr_t>(begin, range.end & -PageBytes())};
}

// A vector's spare capacity, and a workspace that has not been used, hold nothing worth a file.
AddressRange WithoutZeroTail(AddressRange pages) {
  const auto* first = reinterpret_cast<const uintptr_t*>(pages.begin);
  const auto* end = reinterpret_cast<const uintptr_t*>(pages.end);
  while (end != first && end[-1] == 0) --end;
  return {pages.begin, RoundUpToPages(reinterpret_cast<uintptr_t>(end))};
}

void AddToBackedBytes(size_t bytes) {
  Fact* fact = IsRecording() ? g_recorder.catalog.FindFact(FactKey::kBackedBytes) : nullptr;
  if (fact == nullptr) return;
  const Lock lock(g_applied_mutex);
  fact->value.Set(fact->value.Get().value_or(0) + static_cast<int64_t>(bytes));
}

void BackByFile(AddressRange block, WeightKind kind) {
  const AddressRange pages = WithoutZeroTail(block);
  if (pages.size() == 0 || !HasRoomFor(1)) return;
  const std::optional<NotApplied> failure = g_weight_cache->Back(pages, kind);
  failure ? NoteObstacle(failure->obstacle, failure->error) : AddToBackedBytes(pages.size());
}

// XNNPACK may have freed the block meanwhile, and its address may be another thread's by now.
void BackIfStillPacked(const DelegateLoad& load, const void* block) {
  if (block != nullptr) BackByFile(ServedPages(block, load.id), WeightKind::kPacked);
}

// In a private mapping, a page that was written to is anonymous, and dropping it would lose that.
// An emulator's pagemap can show nothing at all, which proves nothing.
bool HoldsOnlyFilePages(AddressRange pages) {
  const std::optional<PageBytesByState> held = PageMap().Count(pages);
  return held && held->private_file + held->shared_file != 0 &&
         held->private_anonymous + held->shared_anonymous + held->swapped == 0;
}

void DropPages(AddressRange pages) {
  if (pages.size() != 0) madvise(reinterpret_cast<void*>(pages.begin), pages.size(), MADV_DONTNEED);
}

// Packing has read these pages, and invokes will not.
void DropSource(AddressRange block) {
  const AddressRange pages = WithoutZeroTail(block);
  if (pages.size() != 0 && HoldsOnlyFilePages(pages)) DropPages(pages);
}

AddressRange DataOfConstant(const abi::Tensor& tensor) {
  const auto begin = reinterpret_cast<uintptr_t>(tensor.data);
  const bool is_constant = tensor.allocation_type == abi::kConstant && begin != 0;
  return {begin, begin + (is_constant ? tensor.bytes : 0)};
}

// From the first to the last of the constants that lie in the range.
AddressRange ConstantsIn(AddressRange range, std::span<const abi::Tensor> tensors) {
  AddressRange all{range.end, range.begin};
  for (const abi::Tensor& tensor : tensors) {
    const AddressRange data = DataOfConstant(tensor);
    if (data.size() != 0 && range.Contains(data.begin))
      all = {std::min(all.begin, data.begin), std::max(all.end, std::min(data.end, range.end))};
  }
  return all;
}

// A model at another place in its page on each run would get a new file each time. Only a block
// that glibc has mapped singly keeps its place.
void BackModelInHeap(DelegateLoad& load, std::span<const abi::Tensor> tensors) {
  const AddressRange model = FindUncountedModelBytes(tensors);
  if (model.size() == 0 || !ClaimPartOfSingleMapping(model))
    return NoteObstacle(Obstacle::kModelAmongBlocks);
  load.model_in_heap = WholePagesIn(model);
  BackByFile(load.model_in_heap, WeightKind::kSource);
}

// The mapping that holds the largest constant tells what kind of memory the model is.
void FindModel(DelegateLoad& load, std::span<const abi::Tensor> tensors) {
  AddressRange largest;
  size_t constant_bytes = 0;
  for (const abi::Tensor& tensor : tensors) {
    const AddressRange data = DataOfConstant(tensor);
    constant_bytes += data.size();
    if (data.size() > largest.size()) largest = data;
  }
  if (constant_bytes < kLeastModelBytes) return;
  Region holder;
  ForEachRegion(
      "/proc/self/maps",
      [&](const Region& region) {
        if (region.range.Contains(largest.begin)) holder = region;
      },
      [&](size_t /*bytes_read*/) { return holder.range.size() == 0; });
  if (holder.range.size() == 0) return NoteObstacle(Obstacle::kModelPagesKept);
  if (!holder.IsFile()) {
    if (load.backs_weights) BackModelInHeap(load, tensors);
    return;
  }
  // An earlier load has backed this buffer.
  if (holder.name.ends_with(kWeightFileSuffixes.back()))
    load.model_in_heap = WholePagesIn(ConstantsIn(holder.range, tensors));
  if (load.model_in_heap.size() != 0 || !IsAsked(kDropModelPages)) return;
  // A sparse tensor's indices lie in the model, but in no constant.
  const AddressRange model = FindUncountedModelBytes(tensors);
  const bool is_whole = holder.range.Contains(model.begin) && model.end <= holder.range.end;
  const AddressRange pages = WholePagesIn(is_whole ? model : ConstantsIn(holder.range, tensors));
  if (pages.size() == 0) return;
  // The read makes one page resident, which a pagemap that can be trusted then shows.
  RacyLoad(reinterpret_cast<const void*>(pages.begin));
  if (holder.is_shared || (!holder.is_writable && HoldsOnlyFilePages(pages))) {
    load.model_in_file = pages;
  } else {
    NoteObstacle(Obstacle::kModelPagesKept);
  }
}

// A program that locks its memory wants no page fault, and a file's pages would bring them.
bool HasLockedMemory() {
  return NumberAfter(ReadShortFile<1536>("/proc/self/status", "\nVmPin:").data(), "\nVmLck:") > 0;
}

}  // namespace

void OpenLoads(ApplyKeys keys, std::string cache_folder, uint64_t cache_limit_bytes) {
  OpenLargeBlocks();
  if (!cache_folder.empty())
    g_weight_cache = new WeightCache(std::move(cache_folder), cache_limit_bytes);
  g_monitor.applied_keys = keys;
}

void NoteObstacle(Obstacle obstacle, int error) {
  const uint32_t bit = 1U << static_cast<uint32_t>(obstacle);
  if ((__atomic_fetch_or(&g_told_obstacles, bit, __ATOMIC_RELAXED) & bit) != 0) return;
  if (IsRecording()) {
    Fact* fact = g_recorder.catalog.FindFact(FactKey::kObstacle, static_cast<uint32_t>(obstacle));
    if (fact != nullptr) fact->value.Set(error);
  }
  g_monitor.listener.on_obstacle(obstacle, error);
}

bool HasSeenXnnpack() { return Load(g_has_seen_xnnpack); }

void NoteDelegateAtWork(const abi::Context& context, const void* replacement, bool is_new) {
  DelegateLoad& load = g_load;
  if (load.stage == DelegateLoad::kPacking) return;
  // A delegate also asks for the plans of the subgraphs that its own calls.
  if (load.stage == DelegateLoad::kPreparing &&
      (load.context == &context ? !is_new : IsDelegateStillAtWork(load))) {
    return;
  }
  load = {.stage = DelegateLoad::kPreparing,
          .backs_weights = IsAsked(kFileBackedWeights),
          .id = NewLoadId(),
          .context = &context,
          .replacement = replacement};
}

void BeginPacking(const abi::Context& context, const void* registration, uintptr_t frame) {
  const InsideTfmon inside(g_thread);
  const NoCancellation no_cancellation;
  DelegateLoad& load = g_load;
  if (!HasRoomFor(1) || !IsXnnpacksKernel(registration)) return AbandonLoad();
  Store(g_has_seen_xnnpack, true);
  AddToBackedBytes(0);
  if (HasLockedMemory()) {
    NoteObstacle(Obstacle::kMemoryLocked);
    return AbandonLoad();
  }
  const bool was_followed = load.stage == DelegateLoad::kPreparing && load.context == &context;
  load = {.stage = DelegateLoad::kPacking,
          .backs_weights = IsAsked(kFileBackedWeights),
          .has_large_blocks = was_followed && load.has_large_blocks,
          .id = NewLoadId(),
          .sources_id = was_followed ? load.id : NewLoadId(),
          .frame = frame};
  if (load.backs_weights || IsAsked(kDropModelPages)) FindModel(load, TensorsOf(context));
  for (const AddressRange copy : ServedFor(load.sources_id)) BackByFile(copy, WeightKind::kSource);
}

void EndPacking() {
  const DelegateLoad load = std::exchange(g_load, {});
  if (load.stage != DelegateLoad::kPacking) return;
  const InsideTfmon inside(g_thread);
  const NoCancellation no_cancellation;
  DropPages(load.model_in_file);
  DropSource(load.model_in_heap);
  for (const AddressRange copy : ServedFor(load.sources_id)) DropSource(copy);
  BackIfStillPacked(load, load.older_packed);
  BackIfStillPacked(load, load.newest_packed);
  if (load.has_large_blocks) TrimIfAsked();
}

void* ServeDuringLoad(size_t bytes, bool is_aligned) {
  ThreadState& thread = g_thread;
  DelegateLoad& load = g_load;
  if (IsInsideTfmon(thread)) return nullptr;
  const InsideTfmon inside(thread, InsideTfmon::kLeavesScopes);
  const bool is_packing = load.stage == DelegateLoad::kPacking;
  if (!is_packing && !IsDelegateStillAtWork(load)) AbandonLoad();
  if (load.stage == DelegateLoad::kNone) return nullptr;
  load.has_large_blocks = true;
  // XNNPACK's tables are plain blocks. They hold addresses, which differ on every run.
  if (is_packing && !is_aligned) return nullptr;
  DropPages(load.model_in_file);
  if (!load.backs_weights || bytes < 4 * PageBytes()) return nullptr;
  // The newest block may be unfinished, or a temporary that is about to be freed.
  if (is_packing) BackIfStillPacked(load, std::exchange(load.older_packed, load.newest_packed));
  void* block = MapBlock(bytes, load.id);
  if (block == nullptr) NoteObstacle(Obstacle::kMappingRefused, ENOMEM);
  if (!is_packing) return block;
  // The kernel can give a freed block's address again.
  if (load.older_packed == block) load.older_packed = nullptr;
  load.newest_packed = block;
  return block;
}

void TrimIfAsked() {
  if (IsAsked(kTrimAllocator)) malloc_trim(0);
}

}  // namespace tfmon
