#include "hooks/attach/runtime_watch.h"

#include <algorithm>
#include <utility>

#include "hooks/attach/block_classifier.h"
#include "hooks/attach/delegates.h"
#include "hooks/attach/hooked_invoke.h"
#include "hooks/attach/nodes.h"
#include "hooks/attach/subgraphs.h"
#include "hooks/xnnpack/delegate_calls.h"

namespace tfmon {
namespace {

bool MayLook(const ThreadState& thread) {
  return !thread.is_inside_tfmon && HasStarted() && g_monitor.attach_mode != AttachMode::kOff &&
         !g_recorder.storage.HasNoted(Limitation::kMallocUnseen);
}

void CatchUpInFull(ThreadState& thread, uintptr_t frame) {
  EnsureRegistered(thread);
  if (thread.recorder.HasUndecided()) DecideBlock(thread);
  PopScopesAbove(thread, frame);
  CloseHookedInvokeIfOver(thread);
  CatchUpWithRuntime(thread);
}

bool ArePreparesOver(RuntimeWatch& watch) {
  if (watch.preparing.graph == nullptr) return false;
  const Lock lock(g_graphs.mutex());
  const Graph* graph = g_graphs.Resolve(watch.preparing);
  return graph != nullptr &&
         (graph->reader.FirstToPrepare() != watch.first_prepared || IsInDelegatesHands(*graph));
}

bool IsOver(ThreadState& thread, const Scope& scope) {
  switch (scope.kind) {
    case ScopeKind::kNodeInit:
      return IsNodeInitOver(thread, scope);
    case ScopeKind::kDelegatePrepare:
      return IsDelegatePrepareOver(scope);
    case ScopeKind::kHookPrepare:
      return ArePreparesOver(thread.watch);
    default:
      return false;
  }
}

void LookForNode(ThreadState& thread, const void* block, const Call& call) {
  Graph* graph = GraphGettingNode(thread, call);
  if (graph == nullptr) return;
  NoteActivity();
  CatchUpInFull(thread, call.frame);
  const bool is_seen_anyway = Load(graph->runtime->is_malloc_known) && thread.open_invokes == 0;
  is_seen_anyway ? thread.watch.StopLookingForNodes() : thread.watch.LookForNodes();
  BeginNodeInit(thread, *graph, block);
}

}  // namespace

void BeforeWatchedBlock(ThreadState& thread, size_t bytes, const Call& call) {
  const bool has_sign = thread.watch.delegate.graph.graph != nullptr;
  const bool may_be_constructing =
      thread.watch.tensor_reserve != nullptr && MayBeNodeReserve(bytes);
  const bool may_have_failed = thread.watch.hooked_invoke.checks_left != 0;
  // Counting the block catches up too.
  if (!(has_sign || may_be_constructing || may_have_failed || IsPaused(thread)) || !MayLook(thread))
    return;
  const InsideTfmon inside(thread);
  const void* tensor_reserve = std::exchange(thread.watch.tensor_reserve, nullptr);
  CatchUpInFull(thread, call.frame);
  if (has_sign) FollowDelegateSign(thread, bytes, call);
  if (may_be_constructing && LookForNewSubgraph(thread, tensor_reserve, call))
    thread.watch.LookForNodes();
}

void AfterWatchedBlock(ThreadState& thread, const void* block, size_t bytes, const Call& call) {
  RuntimeWatch& watch = thread.watch;
  const bool is_seen_anyway = call.origin != Origin::kAnyone && thread.open_invokes == 0;
  if (!MayLook(thread)) return;
  watch.tensor_reserve = MayBeTensorReserve(bytes) ? block : nullptr;
  if (watch.blocks_left == 0) return;
  --watch.blocks_left;
  if (is_seen_anyway) return;
  const size_t header_bytes = g_monitor.is_malloc_wrapped ? kMostHeaderBytes : 0;
  if (block != nullptr && bytes - sizeof(abi::IntArray) <= header_bytes) {
    const InsideTfmon inside(thread);
    EnsureRegistered(thread);
    LookForNode(thread, block, call);
  }
  watch.latest_block = block;
}

void BeforeWatchedMapping(ThreadState& thread) {
  if (!MayLook(thread)) return;
  const InsideTfmon inside(thread);
  // This may be a signal handler, for whose thread a fork is waiting with every lock held.
  if (!g_graphs.mutex().try_lock()) return;
  g_graphs.mutex().unlock();
  if (thread.recorder.HasUndecided()) DecideBlock(thread);
  CloseHookedInvokeIfOver(thread);
  CatchUpWithRuntime(thread);
}

void LookAtRuntimesBlock(ThreadState& thread, const void* block, size_t bytes, const Call& call) {
  if (block == nullptr || !MayLook(thread)) return;
  const InsideTfmon inside(thread);
  EnsureRegistered(thread);
  const PlanSizes& sizes = g_graphs.plan_sizes();
  if (sizes.MayBeArray(bytes) || sizes.MayBeSaved(bytes))
    LookForDelegate(thread, block, bytes, call);
  if (bytes == sizeof(abi::IntArray) && call.origin == Origin::kRuntimeMalloc)
    LookForNode(thread, block, call);
}

void CatchUpWithRuntime(ThreadState& thread) {
  while (thread.depth != 0 && IsOver(thread, *Innermost(thread))) PopScope(thread);
  RuntimeWatch& watch = thread.watch;
  if (thread.depth == 0 || Innermost(thread)->kind != ScopeKind::kHookPrepare) watch.preparing = {};
  if (watch.delegate_call != nullptr && !IsInDelegateCall(thread)) AbandonDelegateCall(thread);
  watch.is_on = watch.blocks_left != 0 || watch.delegate_call != nullptr ||
                watch.delegate.graph.graph != nullptr || watch.preparing.graph != nullptr ||
                watch.hooked_invoke.checks_left != 0 ||
                std::any_of(thread.scopes, thread.scopes + thread.depth,
                            [](const Scope& scope) { return scope.IsPolled(); });
}

void WatchPrepares(ThreadState& thread, Graph& graph) {
  thread.watch.preparing = {&graph, graph.generation};
  thread.watch.first_prepared = graph.reader.FirstToPrepare();
  thread.watch.is_on = true;
}

}  // namespace tfmon
