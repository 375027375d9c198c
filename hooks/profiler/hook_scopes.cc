#include "hooks/profiler/hook_scopes.h"

#include <string_view>

#include "hooks/attach/hooked_invoke.h"
#include "hooks/attach/observer.h"
#include "hooks/attach/thread_watch.h"

namespace tfmon {
namespace {

// A kernel is called from the frame that called the hook, or from deeper.
constexpr uintptr_t kStackSlackBytes = 128;

uint16_t DepthIfPushed(const ThreadState& thread, uint16_t depth_before) {
  return thread.depth > depth_before ? thread.depth : 0;
}

Scope ScopeOf(OwnerId owner, ScopeKind kind, uintptr_t frame) {
  return {.owner = &g_recorder.storage.owner(owner),
          .id = owner,
          .kind = kind,
          .stack_limit = frame + kStackSlackBytes,
          .workers = &g_watch.own_workers};
}

// Builtin names have no lower-case letters. Only a custom op or a delegate can run another
// interpreter.
bool MayRunAnotherInterpreter(const Scope& scope) {
  return scope.kind == ScopeKind::kHookOp &&
         g_recorder.storage.Blob(scope.owner->name).find_first_of("abcdefghijklmnopqrstuvwxyz") !=
             std::string_view::npos;
}

// A subgraph cannot call itself, so if it is still open, its last invoke failed.
void CloseFailedInvoke(ThreadState& thread, OwnerId owner, uintptr_t frame) {
  for (uint16_t depth = thread.depth; depth-- > 0;) {
    const Scope& scope = thread.scopes[depth];
    if (scope.kind == ScopeKind::kKernel) return;
    if (MayRunAnotherInterpreter(scope) && frame + 2 * kStackSlackBytes < scope.stack_limit) return;
    if (scope.kind == ScopeKind::kHookGraph && scope.id == owner) return PopScopesTo(thread, depth);
  }
}

// A hook names no interpreter, but its caller holds the Subgraph and the node. A stale address of
// another interpreter's seldom comes with that of its node. With the registry locked.
Graph* GraphOfHook(CallerWords words, int subgraph, size_t node) {
  const CallerWords all = words;
  Graph* nearest = nullptr;
  while (Graph* graph = g_graphs.NextAmong(words)) {
    if (graph->index != subgraph || node >= graph->nodes.size() || !graph->IsKnownAlive()) continue;
    const SubgraphLayout& layout = graph->runtime->layout;
    const uintptr_t start =
        RacyLoad(&graph->reader.Words()[layout.nodes]) + node * layout.node_bytes;
    for (const uintptr_t& word : all) {
      if (RacyLoad(&word) - start < layout.node_bytes) return graph;
    }
    if (nearest == nullptr) nearest = graph;
  }
  return nearest;
}

// The runtime does not look into an opaque kernel for its name.
bool IsGeneric(std::string_view name) {
  return name.empty() || name == "DELEGATE" || name == "CUSTOM";
}

// Adds what only the subgraph knows.
void ConsultGraph(ThreadState& thread, OwnerKey& key, uintptr_t frame) {
  g_watch.preparing = {};
  if (!g_graphs.runtimes().HasHooked()) return;
  WithCallerWords(frame, [&](CallerWords words) {
    const Lock lock(g_graphs.mutex());
    Graph* graph = GraphOfHook(words, key.subgraph, key.node);
    if (graph == nullptr) return;
    if (key.phase == Phase::kPrepare) WatchPrepares(thread, *graph);
    const NodeState& node = graph->nodes[key.node];
    if (node.name != 0 && IsGeneric(g_recorder.storage.Blob(key.name))) key.name = node.name;
    if (node.name == key.name && node.builtin_code == abi::kDelegate)
      key.kind = OwnerKind::kDelegate;
  });
}

}  // namespace

OwnerId SubgraphOwnerOfHooks(int subgraph) {
  return g_recorder.catalog.FindOwner({.kind = OwnerKind::kSubgraph,
                                       .model = g_recorder.catalog.ModelOfHooks(),
                                       .subgraph = subgraph});
}

void EndHookPrepare(ThreadState& thread) {
  const Scope* scope = Innermost(thread);
  if (scope != nullptr && scope->kind == ScopeKind::kHookPrepare)
    PopScopesTo(thread, thread.depth - 1);
}

uint16_t BeginHookOp(ThreadState& thread, Phase phase, const char* name, int subgraph, int node,
                     uintptr_t frame) {
  EndHookPrepare(thread);
  // Ops of one subgraph do not nest: the open one failed. A prepare also ends its subgraph's
  // invoke.
  if (const Scope* open = Innermost(thread); open != nullptr && open->kind == ScopeKind::kHookOp &&
                                             open->owner->subgraph == subgraph &&
                                             frame + 2 * kStackSlackBytes >= open->stack_limit) {
    PopScopesTo(thread, thread.depth - 1);
    open = Innermost(thread);
    if (phase == Phase::kPrepare && open != nullptr && open->kind == ScopeKind::kHookGraph) {
      PopScopesTo(thread, thread.depth - 1);
    }
  }
  const std::string_view text = name != nullptr ? name : "";
  Catalog& catalog = g_recorder.catalog;
  OwnerKey key{.kind = text.find("Delegate") != std::string_view::npos ? OwnerKind::kDelegate
                                                                       : OwnerKind::kOp,
               .model = catalog.ModelOfHooks(),
               .subgraph = subgraph,
               .node = node,
               .phase = phase,
               .name = catalog.InternName(text)};
  ConsultGraph(thread, key, frame);
  ConfirmHookedInvoke(thread);
  const OwnerId owner = catalog.FindOwner(key);
  const uint16_t depth = thread.depth;
  const ScopeKind kind = phase == Phase::kPrepare ? ScopeKind::kHookPrepare : ScopeKind::kHookOp;
  PushScope(thread, ScopeOf(owner, kind, frame), true);
  return DepthIfPushed(thread, depth);
}

uint16_t BeginHookSubgraph(ThreadState& thread, const char* name, int subgraph, uintptr_t frame) {
  EndHookPrepare(thread);
  const OwnerId owner = SubgraphOwnerOfHooks(subgraph);
  CloseFailedInvoke(thread, owner, frame);
  if (thread.open_invokes == 0) StopLookingForNodes();
  const Scope scope = ScopeOf(owner, ScopeKind::kHookGraph, frame);
  if (name != nullptr && Load(scope.owner->name) == 0) {
    Store(scope.owner->name, g_recorder.catalog.InternName(name));
  }
  const uint16_t depth = thread.depth;
  BeginInvoke(thread, scope, true, Load(scope.owner->calls) != 0);
  if (thread.open_invokes == 1 && thread.depth > depth) NoteHookedInvoke(thread);
  return DepthIfPushed(thread, depth);
}

void EndHookScope(ThreadState& thread, ScopeKind kind, uintptr_t depth) {
  if (depth != 0 && depth <= thread.depth && thread.scopes[depth - 1].kind == kind) {
    PopScopesTo(thread, depth - 1);
  }
}

}  // namespace tfmon
