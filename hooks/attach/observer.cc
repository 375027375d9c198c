#include "hooks/attach/observer.h"

#include <algorithm>
#include <utility>

#include "hooks/attach/block_classifier.h"
#include "hooks/attach/delegates.h"
#include "hooks/attach/hooked_invoke.h"
#include "hooks/attach/micro_heap.h"
#include "hooks/attach/nodes.h"
#include "hooks/attach/subgraphs.h"
#include "hooks/tflite/subgraph_search.h"
#include "hooks/xnnpack/delegate_calls.h"

namespace tfmon {
namespace {

bool MayAttach() {
  return HasStarted() && g_monitor.attach_mode != AttachMode::kOff &&
         !g_recorder.storage.HasNoted(Limitation::kMallocUnseen);
}

bool ArePreparesOver() {
  if (g_watch.preparing.graph == nullptr) return false;
  const Lock lock(g_graphs.mutex());
  const Graph* graph = g_graphs.Resolve(g_watch.preparing);
  return graph != nullptr &&
         (graph->reader.FirstToPrepare() != g_watch.first_prepared || IsInDelegatesHands(*graph));
}

bool IsOver(ThreadState& thread, const Scope& scope) {
  switch (scope.kind) {
    case ScopeKind::kNodeInit:
      return IsNodeInitOver(thread, scope);
    case ScopeKind::kDelegatePrepare:
      return IsDelegatePrepareOver(scope);
    case ScopeKind::kHookPrepare:
      return ArePreparesOver();
    default:
      return false;
  }
}

// Ends the scopes whose steps are over. The thread must have no undecided block.
void CatchUpWithRuntime(ThreadState& thread) {
  while (thread.depth != 0 && IsOver(thread, *Innermost(thread))) PopScope(thread);
  ThreadWatch& watch = g_watch;
  if (thread.depth == 0 || Innermost(thread)->kind != ScopeKind::kHookPrepare) watch.preparing = {};
  if (HasDelegateCall(thread) && !IsInDelegateCall(thread)) AbandonDelegateCall(thread);
  if (watch.unsettled != nullptr) SettleNodes(thread, *std::exchange(watch.unsettled, nullptr));
  if (!watch.IsWaiting() && !HasDelegateCall(thread) &&
      std::none_of(thread.scopes, thread.scopes + thread.depth,
                   [](const Scope& scope) { return scope.IsPolled(); })) {
    thread.recorder.Clear(kBlocksObserved);
  }
}

void LookForNode(ThreadState& thread, const void* block, const Call& call) {
  Graph* graph = GraphGettingNode(thread, call);
  if (graph == nullptr) return;
  NoteActivity();
  CatchUpOnThread(thread, call.frame);
  if (CloseHookedInvokeIfOver(thread, call.frame)) CatchUpWithRuntime(thread);
  const bool is_seen_anyway = Load(graph->runtime->is_malloc_known) && thread.open_invokes == 0;
  is_seen_anyway ? StopLookingForNodes() : LookForNodes(thread);
  BeginNodeInit(thread, *graph, block);
}

// A Subgraph's constructor reserves two large blocks, one after the other.
[[gnu::noinline]] void BeforeLargeBlock(ThreadState& thread, const void* block, size_t bytes,
                                        const Call& call) {
  const void* tensor_reserve =
      std::exchange(g_watch.tensor_reserve, MayBeTensorReserve(bytes) ? block : nullptr);
  if (tensor_reserve != nullptr && MayBeNodeReserve(bytes) && MayAttach() &&
      LookForNewSubgraph(thread, {tensor_reserve, block}, call))
    LookForNodes(thread);
}

[[gnu::noinline]] void FollowSigns(ThreadState& thread, size_t bytes, const Call& call) {
  const bool has_closed = CloseHookedInvokeIfOver(thread, call.frame);
  const bool has_sign = g_watch.delegate.graph.graph != nullptr;
  if (has_sign) FollowDelegateSign(thread, bytes, call);
  if (has_closed || has_sign) CatchUpWithRuntime(thread);
}

[[gnu::noinline]] void LookForNodeIfAwaited(ThreadState& thread, const void* block, size_t bytes,
                                            const Call& call) {
  ThreadWatch& watch = g_watch;

  --watch.node_blocks_left;
  // The redirected malloc looks at this block itself.
  if (call.origin != Origin::kAnyone && thread.open_invokes == 0) return;
  const size_t header_bytes = g_monitor.is_malloc_wrapped ? kMostHeaderBytes : 0;
  if (block != nullptr && bytes - sizeof(abi::IntArray) <= header_bytes)
    LookForNode(thread, block, call);
  watch.latest_block = block;
}

class RuntimeObserver final : public HeapObserver {
 public:
  void CatchUp(ThreadState& thread, uintptr_t frame) const override {
    if (thread.recorder.HasUndecided()) DecideBlock(thread);
    if (frame > thread.stack_limit) PopScopesAbove(thread, frame);
    if (thread.recorder.Has(kBlocksObserved)) CatchUpWithRuntime(thread);
  }

  bool BeforeBlock(ThreadState& thread, const void* address, size_t bytes,
                   const Call& call) const override {
    if (g_watch.delegate.graph.graph != nullptr || g_watch.hooked_invoke.checks_left != 0)
      FollowSigns(thread, bytes, call);
    if (bytes >= kTensorReserveBytes) BeforeLargeBlock(thread, address, bytes, call);
    if (!MayBeTensorOrArena(thread, bytes, call)) return false;
    NoteUndecided(thread, call);
    return true;
  }

  void AfterBlock(ThreadState& thread, const void* address, Block block,
                  const Call& call) const override {
    if (HasDelegateCall(thread) && block.account != 0) LogAllocation(address, block, call);
    if (g_watch.node_blocks_left != 0) LookForNodeIfAwaited(thread, address, block.bytes, call);
  }

  bool BeforeFree(ThreadState& thread, const void* address, bool may_put_off) const override {
    if (HasDelegateCall(thread)) LogFree(address);
    if (!thread.recorder.HasUndecided()) return false;
    if (may_put_off) return DecideBeforeFree(thread, address);
    DecideBlock(thread);
    return false;
  }

  void OnWatchedFree(ThreadState& thread, const void* address) const override {
    g_graphs.OnWatchedFree(thread, address);
  }

  void BeforeLargeFree(const void* address, size_t bytes) const override {
    ReadMicroBeforeFree(address, bytes);
  }

  void OnThreadEnd(ThreadState& thread) const override {
    AbandonDelegateCall(thread);
    g_graphs.EndDying(thread);
    Release(g_watch.own_workers);
    Release(g_watch.unclaimed_workers);
  }
};

constexpr RuntimeObserver kRuntimeObserver;

}  // namespace

void ObserveHeap() { g_observer = &kRuntimeObserver; }

void BeforeObservedMapping(ThreadState& thread) {
  if (IsInsideTfmon(thread) || !MayAttach()) return;
  const InsideTfmon inside(thread);
  // This may be a signal handler, for whose thread a fork is waiting with every lock held.
  if (!g_graphs.mutex().try_lock()) return;
  g_graphs.mutex().unlock();
  if (thread.recorder.HasUndecided()) DecideBlock(thread);
  CloseHookedInvokeIfOver(thread, 0);
  CatchUpWithRuntime(thread);
}

void LookAtRuntimesBlock(ThreadState& thread, const void* block, size_t bytes, const Call& call) {
  if (block == nullptr || IsInsideTfmon(thread) || !MayAttach()) return;
  const InsideTfmon inside(thread);
  EnsureRegistered(thread);
  const PlanSizes& sizes = g_graphs.plan_sizes();
  if (sizes.MayBeArray(bytes) || sizes.MayBeSaved(bytes))
    LookForDelegate(thread, block, bytes, call);
  if (bytes == sizeof(abi::IntArray) && call.origin == Origin::kRuntimeMalloc)
    LookForNode(thread, block, call);
}

void WatchPrepares(ThreadState& thread, Graph& graph) {
  g_watch.preparing = {&graph, graph.generation};
  g_watch.first_prepared = graph.reader.FirstToPrepare();
  thread.recorder.Set(kBlocksObserved);
}

}  // namespace tfmon
