#include "hooks/attach/invokes.h"

#include <algorithm>

#include "hooks/attach/block_classifier.h"
#include "hooks/attach/thread_watch.h"
#include "hooks/attach/trial.h"
#include "hooks/heap/observer.h"
#include "hooks/model/subgraph_stats.h"

namespace tfmon {
namespace {

// Between two ops the runtime allocates from frames a little above a kernel's.
constexpr uintptr_t kInvokeLoopStackBytes = 24 * sizeof(void*);

size_t LastWrappedNode(const Graph& graph, std::span<const int> plan) {
  if (!graph.has_unwrapped_nodes) return plan.back();
  const auto last = std::find_if(plan.rbegin(), plan.rend(), [&](size_t node) {
    return node < graph.nodes.size() && graph.nodes[node].is_wrapped;
  });
  return last != plan.rend() ? *last : plan.back();
}

// The program's named scopes stay, unless they are inside one of the others.
void PopRuntimesScopes(ThreadState& thread) {
  uint16_t depth = 0;
  while (depth < thread.depth && thread.scopes[depth].kind == ScopeKind::kNamed) ++depth;
  PopScopesTo(thread, depth);
}

bool IsInside(const ThreadState& thread, const Interpreter& interpreter) {
  const Scope* open = Innermost(thread);
  return open != nullptr && GraphOf(*open) != nullptr &&
         GraphOf(*open)->interpreter == &interpreter;
}

// Where ops yield, the thread's scopes may be another fiber's, and the graph's own may be gone.
// Returns whether an op of its interpreter calls the graph.
bool ChangeFiber(ThreadState& thread, const Graph& graph) {
  const Interpreter& interpreter = *graph.interpreter;
  if (!IsInside(thread, interpreter)) PopRuntimesScopes(thread);
  return interpreter.outermost != nullptr && interpreter.outermost != &graph;
}

[[gnu::noinline]] void LinkSteps(ThreadState& thread, Graph& graph, std::span<const int> plan) {
  const InsideTfmon inside(thread);
  graph.steps.Link(plan, graph.nodes.size(),
                   [&](int node) { return graph.nodes[node].is_wrapped; });
}

[[gnu::always_inline]] inline void BeginGraph(ThreadState& thread, Graph& graph,
                                              std::span<const int> plan, size_t index,
                                              uintptr_t frame) {
  Interpreter& interpreter = *graph.interpreter;
  const bool do_ops_yield = DoOpsYield();
  const bool is_resumed = do_ops_yield && index != graph.first_node && graph.invokes != 0;
  // A cancel between two ops leaves the subgraph's scope open.
  if (const Scope* open = Innermost(thread); open != nullptr && open->kind == ScopeKind::kGraph) {
    PopScopesTo(thread, thread.depth - 1);
  }
  const bool is_called = do_ops_yield ? ChangeFiber(thread, graph) : IsInside(thread, interpreter);
  if (!is_resumed && !is_called) {
    interpreter.outermost = &graph;
    Store(interpreter.is_invoke_uncounted, true);
  }
  if (graph.invokes == 0 || thread.open_invokes == 0) {
    const InsideTfmon inside(thread);
    if (thread.open_invokes == 0) StopLookingForNodes();
    Release(g_watch.unclaimed_workers);
    InspectBeforeInvoke(graph);
  }
  const auto first = static_cast<size_t>(plan.front());
  const size_t last = LastWrappedNode(graph, plan);
  if (first != graph.first_node || last != graph.last_wrapped_node) graph.steps.Clear();
  graph.first_node = first;
  graph.last_wrapped_node = last;
  // An interpreter that runs once would not use its steps.
  if (!graph.steps.AreLinked() && graph.invokes != 0) LinkSteps(thread, graph, plan);
  BeginInvoke(thread,
              {.owner = graph.owner,
               .id = graph.owner_id,
               .kind = ScopeKind::kGraph,
               .tells_callers_apart = graph.has_marked_calls,
               .stack_limit = frame + kInvokeLoopStackBytes,
               .workers = &graph.interpreter->workers,
               .subject = &graph,
               .is_uncounted = &interpreter.is_invoke_uncounted},
              IsShared(graph), graph.invokes > (is_resumed ? 1U : 0U));
  if (is_resumed) return UncountCall(*graph.owner);
  ++graph.invokes;
  if (thread.open_invokes != 1) return;
  ClaimMissedTensors(thread, graph, graph.reader.Inputs());
  if (g_monitor.is_trial) BeginTrialInvoke();
}

}  // namespace

void CatchUp(ThreadState& thread, Graph& graph, const abi::Node* node, uintptr_t frame) {
  const InsideTfmon inside(thread);
  NoteActivity();
  if (thread.recorder.HasUndecided()) DecideBlock(thread, &graph, node);
  // A kernel's scope that is still open at this height was left by an exception.
  PopScopesAbove(thread, frame + 1);
  if (graph.HasUnsettledNodes()) {
    g_watch.unsettled = &graph;
    thread.recorder.Set(kBlocksObserved);
  }
  if (thread.recorder.Has(kBlocksObserved)) g_observer->CatchUp(thread, 0);
}

Graph* EnsureInvoking(ThreadState& thread, abi::Context* context, const abi::Node* node,
                      uintptr_t frame) {
  size_t index = 0;
  Graph* graph = FindWrapped(thread, context, node, index);
  if (graph == nullptr) return nullptr;
  CatchUpIfNeeded(thread, *graph, node, frame);
  const std::span<const int> plan = graph->reader.Plan();
  if (plan.empty()) return nullptr;
  if (static_cast<size_t>(plan.front()) == index || !IsInvoking(thread, *graph)) {
    BeginGraph(thread, *graph, plan, index, frame);
  }
  return graph;
}

void OnOpResumed(ThreadState& thread) {
  const InsideTfmon inside(thread);
  EnsureRegistered(thread);
  g_recorder.storage.Note(Limitation::kOpsYield);
  PopRuntimesScopes(thread);
}

void FinishGraph(ThreadState& thread, Graph& graph, int status) {
  if (!IsRecording()) return;
  Interpreter& interpreter = *graph.interpreter;
  const bool is_outermost = interpreter.outermost == &graph;
  if (is_outermost) interpreter.outermost = nullptr;
  if (!IsInvoking(thread, graph)) {
    if (is_outermost && DoOpsYield())
      CountInvoke(thread, interpreter.model->id, &interpreter.is_invoke_uncounted);
    return;
  }
  if (is_outermost && g_monitor.is_trial && thread.open_invokes == 1 && status == abi::kOk)
    EndTrialInvoke(thread, graph);
  if (graph.was_prepared && status == abi::kOk &&
      (graph.arena_grew || thread.open_invokes == 1 || graph.invokes == 1)) {
    const InsideTfmon inside(thread);
    InspectAfterInvoke(thread, graph);
  }
  PopScope(thread);
}

}  // namespace tfmon
