#include "hooks/attach/unrecorded_loads.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "buffer/os/process_maps.h"
#include "hooks/apply/address_table.h"
#include "hooks/apply/loads.h"
#include "hooks/attach/control_flow.h"
#include "hooks/attach/replace_nodes.h"
#include "hooks/tflite/subgraph_search.h"

namespace tfmon {
namespace {

// Invokes make arrays of dims all the time, and the plan of a subgraph with few nodes is as short.
// So after each new Subgraph, only so many short arrays get a look.
constexpr size_t kLongestDimsBytes = sizeof(int) * (1 + Shape::kMaxRank);
constexpr int kShortArrayLooks = 16'384;

struct LiveSubgraph {
  const abi::Context* context = nullptr;
  size_t node_bytes = 0;
  uintptr_t interpreter = 0;  // The address that its first subgraph had.
  uintptr_t stub = 0;         // What the context has for replace_nodes outside a delegate's hands.
  uintptr_t real = 0;
};

struct UnrecordedLoads {
  AddressTable<LiveSubgraph> subgraphs;
  // The mappings of the code that makes arrays. After the last, the oldest are overwritten.
  std::array<AddressRange, 8> runtime_code{};
  size_t code_count = 0;
  // Where operator new calls malloc, for the latest runtime. That makes no array, and is busy.
  const void* site_of_new = nullptr;
  int short_array_looks = 0;
};
constinit UnrecordedLoads* g_unrecorded = nullptr;

struct SubgraphBuilder {
  const void* tensor_reserve = nullptr;  // The latest large block, if it has that size.
  uintptr_t constructed = 0;             // Its constructor sets the stub after its last block.
  uintptr_t interpreter = 0;             // Its subgraphs are all constructed before any array.
  bool awaits_empty_array = false;
  // The latest blocks that have the size of a Subgraph. Only a block's end can be seen.
  uint8_t next_place = 0;
  std::array<const void*, 4> likely_subgraphs{};
};
[[gnu::tls_model("initial-exec")]] constinit thread_local SubgraphBuilder g_builder;

[[gnu::always_inline]] inline bool IsRuntimeCode(const void* address) {
  const UnrecordedLoads& loads = *g_unrecorded;
  const size_t count = std::min(Load(loads.code_count), loads.runtime_code.size());
  for (size_t index = 0; index < count; ++index) {
    const AddressRange& code = loads.runtime_code[index];
    if (AddressRange{Load(code.begin), Load(code.end)}.Contains(address)) return true;
  }
  return false;
}

void AddRuntimeCode(const void* address) {
  if (IsRuntimeCode(address)) return;
  // Without /proc, every caller gets a look.
  AddressRange code{0, UINTPTR_MAX};
  const NoCancellation no_cancellation;
  ForEachRegion("/proc/self/maps", [&](const Region& region) {
    if (region.range.Contains(address)) code = region.range;
  });
  UnrecordedLoads& loads = *g_unrecorded;
  const Lock lock(g_applied_mutex);
  AddressRange& place = loads.runtime_code[loads.code_count % loads.runtime_code.size()];
  Store(place.begin, code.begin);
  Store(place.end, code.end);
  Store(loads.code_count, loads.code_count + 1);
}

// A graph does not end during a call on it.
[[gnu::noinline]] uintptr_t RealReplacementOf(const abi::Context& context) {
  const InsideTfmon inside(g_thread);
  const Lock lock(g_applied_mutex);
  return g_unrecorded->subgraphs.Find(reinterpret_cast<uintptr_t>(context.impl))->real;
}

template <class Argument>
struct ReplaceUnrecorded {
  static int Call(abi::Context* context, const Argument argument, const abi::IntArray* nodes,
                  void* delegate) {
    const auto real = reinterpret_cast<decltype(&Call)>(RealReplacementOf(*context));
    BeginPacking(*context, &argument, TFMON_FRAME());
    const int status = real(context, argument, nodes, delegate);
    EndPacking();
    return status;
  }
};

// The graph may be another thread's, whose delegate is just done. The runtime undoes this itself.
void StepInIfDelegated(LiveSubgraph& subgraph) {
  void* replacement = StandInFor<ReplaceUnrecorded>(subgraph.node_bytes);
  void** word = const_cast<void**>(&subgraph.context->replace_nodes);
  void* current = reinterpret_cast<void*>(RacyLoad(word));
  if (replacement == nullptr || subgraph.stub == 0) return;
  if (current == replacement) return NoteDelegateAtWork(*subgraph.context, replacement, false);
  if (reinterpret_cast<uintptr_t>(current) == subgraph.stub || !IsRuntimeCode(current) ||
      IsInJumpTable(current)) {
    return;
  }
  subgraph.real = reinterpret_cast<uintptr_t>(current);
  if (__atomic_compare_exchange_n(word, &current, replacement, false, __ATOMIC_ACQ_REL,
                                  __ATOMIC_RELAXED)) {
    NoteDelegateAtWork(*subgraph.context, replacement, true);
  }
}

[[gnu::noinline]] void LookForPlanRequest(const Call& call) {
  ThreadState& thread = g_thread;
  if (IsInsideTfmon(thread)) return;
  const InsideTfmon inside(thread);
  AddressTable<LiveSubgraph>& subgraphs = g_unrecorded->subgraphs;
  WithCallerWords(call.frame, [&](CallerWords words) {
    uintptr_t tried = 0;
    for (const uintptr_t& word : words) {
      const uintptr_t address = RacyLoad(&word);
      if (!subgraphs.MayHave(address) || std::exchange(tried, address) == address) continue;
      const Lock lock(g_applied_mutex);
      // A program's own operator delete may have kept the block for another object.
      LiveSubgraph* subgraph = subgraphs.Find(address);
      if (subgraph != nullptr && RacyLoad(&subgraph->context->impl) == address)
        StepInIfDelegated(*subgraph);
    }
  });
}

[[gnu::noinline]] void LookForSubgraph(const void* tensor_reserve, size_t node_reserve_bytes,
                                       const Call& call) {
  ThreadState& thread = g_thread;
  if (IsInsideTfmon(thread) || !HasRoomFor(sizeof(LiveSubgraph))) return;
  const InsideTfmon inside(thread);
  std::optional<SubgraphCandidate> found;
  WithCallerWords(call.frame, [&](CallerWords words) {
    found = CandidateInConstruction(words, tensor_reserve, true);
  });
  if (!found || !IsMapped(found->copy.resize_tensor) || !IsMapped(found->copy.report_error)) return;
  if (ChecksIndirectCalls(found->copy)) return NoteObstacle(Obstacle::kCheckedCalls);
  SubgraphBuilder& builder = g_builder;
  if (std::ranges::count(builder.likely_subgraphs, found->copy.impl) == 0)
    return NoteObstacle(Obstacle::kUnknownAllocator);
  AddRuntimeCode(found->copy.resize_tensor);
  builder.constructed = reinterpret_cast<uintptr_t>(found->copy.impl);
  if (!std::exchange(builder.awaits_empty_array, true)) builder.interpreter = builder.constructed;
  Store(g_unrecorded->site_of_new, call.site);
  Store(g_unrecorded->short_array_looks, kShortArrayLooks);
  const Lock lock(g_applied_mutex);
  g_unrecorded->subgraphs.Add(
      builder.constructed,
      {found->context, node_reserve_bytes / kReservedItems, builder.interpreter});
}

// The arrays' code can be in another library than the Subgraph's, and a node's last array shows it.
[[gnu::noinline]] void FollowBuilder(size_t bytes, const Call& call) {
  ThreadState& thread = g_thread;
  SubgraphBuilder& builder = g_builder;
  if (IsInsideTfmon(thread)) return;
  const InsideTfmon inside(thread);
  if (const uintptr_t address = std::exchange(builder.constructed, 0)) {
    const Lock lock(g_applied_mutex);
    if (LiveSubgraph* subgraph = g_unrecorded->subgraphs.Find(address))
      subgraph->stub = RacyLoad(&subgraph->context->replace_nodes);
  }
  if (bytes != sizeof(abi::IntArray) || call.site == Load(g_unrecorded->site_of_new)) return;
  builder.awaits_empty_array = false;
  AddRuntimeCode(call.site);
}

// Returns whether it was its interpreter's last.
bool ForgetSubgraph(uintptr_t address) {
  AddressTable<LiveSubgraph>& subgraphs = g_unrecorded->subgraphs;
  const Lock lock(g_applied_mutex);
  const LiveSubgraph* subgraph = subgraphs.Find(address);
  if (subgraph == nullptr) return false;
  const uintptr_t interpreter = subgraph->interpreter;
  subgraphs.Remove(address);
  return std::ranges::none_of(subgraphs.entries(), [&](const auto& entry) {
    return entry.second.interpreter == interpreter;
  });
}

}  // namespace

void OpenUnrecordedLoads() { g_unrecorded = new UnrecordedLoads; }

bool HasSeenSubgraph() { return Load(g_unrecorded->code_count) != 0; }

void WatchMalloc(const void* block, size_t bytes, const Call& call) {
  SubgraphBuilder& builder = g_builder;
  if (builder.constructed != 0 || (builder.awaits_empty_array && bytes == sizeof(abi::IntArray)))
    FollowBuilder(bytes, call);
  if (bytes >= kLeastSubgraphBytes && bytes <= kMostSubgraphBytes)
    builder.likely_subgraphs[builder.next_place++ % builder.likely_subgraphs.size()] = block;
  if (bytes >= kTensorReserveBytes) {
    const void* tensor_reserve =
        std::exchange(builder.tensor_reserve, bytes == kTensorReserveBytes ? block : nullptr);
    if (tensor_reserve != nullptr && MayBeNodeReserve(bytes))
      LookForSubgraph(tensor_reserve, bytes, call);
  }
  if (bytes % sizeof(int) != 0 || !IsRuntimeCode(call.site) ||
      call.site == Load(g_unrecorded->site_of_new) || g_load.stage == DelegateLoad::kPacking) {
    return;
  }
  if (bytes <= kLongestDimsBytes) {
    const int looks = Load(g_unrecorded->short_array_looks);
    if (looks == 0) return;
    Store(g_unrecorded->short_array_looks, looks - 1);
  }
  LookForPlanRequest(call);
}

void WatchFree(const void* block) {
  const auto address = reinterpret_cast<uintptr_t>(block);
  if (!g_unrecorded->subgraphs.MayHave(address) || IsInsideTfmon(g_thread)) [[likely]]
    return;
  const InsideTfmon inside(g_thread);
  if (ForgetSubgraph(address)) TrimIfAsked();
}

}  // namespace tfmon
