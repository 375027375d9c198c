#include "hooks/attach/kernel_calls.h"

#include <algorithm>

#include "hooks/attach/recognition.h"
#include "hooks/attach/registry.h"
#include "hooks/attach/survey.h"
#include "hooks/attach/weights.h"
#include "hooks/core/scopes.h"

namespace tfmon {
namespace {

// Between two ops the runtime allocates from frames a little above a kernel's.
constexpr uintptr_t kInvokeLoopStackBytes = 24 * sizeof(void*);

[[gnu::noinline]] void LookUpRow(ThreadState& thread, Graph& graph, size_t index, Phase phase) {
  const Busy busy(thread);
  NoteActivity();
  NodeState& node = graph.nodes[index];
  const auto slot = static_cast<size_t>(phase);
  node.ids[slot] = g_recorder.catalog.FindRow(
      {.kind = node.builtin_code == abi::kDelegate ? RowKind::kDelegate : RowKind::kOp,
       .model = graph.interpreter->model->id,
       .subgraph = graph.index,
       .node = static_cast<int32_t>(index),
       .phase = phase,
       .name = node.name});
  node.rows[slot] = &g_recorder.storage.row(node.ids[slot]);
}

[[gnu::always_inline]] inline bool IsShared(const Graph& graph) {
  return Load(graph.interpreter->model->live_interpreters) > 1;
}

[[gnu::always_inline]] inline Graph* FindWrapped(ThreadState& thread, abi::Context* context,
                                                 const abi::Node* node, size_t& index) {
  if (!IsRecording() || thread.is_busy) [[unlikely]]
    return nullptr;
  Graph* graph = FindGraph(thread, context);
  if (graph == nullptr) [[unlikely]]
    return nullptr;
  index = graph->view.IndexOf(node);
  return index < graph->nodes.size() ? graph : nullptr;
}

// What happened since the last kernel must be settled before this one is charged.
[[gnu::noinline]] void CatchUp(ThreadState& thread, Graph& graph, const abi::Node* node,
                               uintptr_t frame) {
  const Busy busy(thread);
  NoteActivity();
  if (thread.recorder.HasUndecided()) DecideBlock(thread, &graph, node);
  // A kernel's scope that is still open at this height was left by an exception.
  PopScopesAbove(thread, frame + 1);
}

[[gnu::always_inline]] inline void CatchUpIfNeeded(ThreadState& thread, Graph& graph,
                                                   const abi::Node* node, uintptr_t frame) {
  if (thread.recorder.HasUndecided() || frame >= thread.stack_limit ||
      (thread.depth == 0 && !Load(g_monitor.is_active))) [[unlikely]] {
    CatchUp(thread, graph, node, frame);
  }
}

// Returns the depth to go back to.
[[gnu::always_inline]] inline uint16_t Enter(ThreadState& thread, Graph& graph, size_t index,
                                             abi::Node* node, Phase phase, uintptr_t frame) {
  const auto slot = static_cast<size_t>(phase);
  if (graph.nodes[index].rows[slot] == nullptr) [[unlikely]]
    LookUpRow(thread, graph, index, phase);
  const NodeState& state = graph.nodes[index];
  const uint16_t depth = thread.depth;
  thread.recognition.planning = nullptr;
  thread.has_allocated = false;
  PushScope(thread,
            {.row = state.rows[slot],
             .id = state.ids[slot],
             .kind = ScopeKind::kKernel,
             .stack_limit = frame,
             .crew = &graph.interpreter->crew,
             .graph = &graph,
             .node = node},
            IsShared(graph));
  return depth;
}

[[gnu::noinline]] void SettleTensors(ThreadState& thread, Graph& graph, const abi::Node* node) {
  if (thread.recorder.HasUndecided()) {
    const Busy busy(thread);
    DecideBlock(thread);
  }
  if (node == nullptr) return;
  ClaimMissedTensors(thread, graph, abi::Items(node->outputs));
  ClaimMissedTensors(thread, graph, abi::Items(node->temporaries));
}

[[gnu::always_inline]] inline void Leave(ThreadState& thread, Graph& graph, const abi::Node* node,
                                         uint16_t depth) {
  if (!IsRecording()) [[unlikely]]
    return;
  if (thread.has_allocated) SettleTensors(thread, graph, node);
  if (thread.depth == depth + 1 && thread.innermost->kind == ScopeKind::kKernel) [[likely]] {
    PopScope(thread);
  } else {
    PopScopesTo(thread, depth);
  }
  // The outer kernel's own allocations are not known apart from this one's.
  thread.has_allocated = true;
}

[[gnu::always_inline]] inline bool IsInvoking(const ThreadState& thread, const Graph& graph) {
  const Scope* open = Innermost(thread);
  return open != nullptr && open->kind == ScopeKind::kGraph && open->graph == &graph;
}

size_t LastWrappedNode(const Graph& graph, std::span<const int> plan) {
  if (!graph.has_unwrapped_nodes) return plan.back();
  const auto last = std::find_if(plan.rbegin(), plan.rend(), [&](size_t node) {
    return node < graph.nodes.size() && graph.nodes[node].name != 0;
  });
  return last != plan.rend() ? *last : plan.back();
}

[[gnu::always_inline]] inline void BeginGraph(ThreadState& thread, Graph& graph,
                                              std::span<const int> plan, uintptr_t frame) {
  // A cancel between two ops leaves the subgraph's scope open.
  if (const Scope* open = Innermost(thread); open != nullptr && open->kind == ScopeKind::kGraph) {
    PopScopesTo(thread, thread.depth - 1);
  }
  if (graph.invokes == 0 || thread.open_invokes == 0) {
    const Busy busy(thread);
    Release(thread.unclaimed_crew);
    SurveyBeforeInvoke(graph);
  }
  graph.first_node = plan.front();
  graph.last_wrapped_node = LastWrappedNode(graph, plan);
  BeginInvoke(thread,
              {.row = graph.row,
               .id = graph.row_id,
               .kind = ScopeKind::kGraph,
               .stack_limit = frame + kInvokeLoopStackBytes,
               .crew = &graph.interpreter->crew,
               .graph = &graph},
              IsShared(graph), graph.invokes != 0);
  ++graph.invokes;
  if (thread.open_invokes == 1) ClaimMissedTensors(thread, graph, graph.view.Inputs());
}

// The subgraph whose invoke this node goes on with, if nothing has to be done before it.
[[gnu::always_inline]] inline Graph* ContinuedGraph(const ThreadState& thread,
                                                    const abi::Context* context,
                                                    const abi::Node* node, uintptr_t frame,
                                                    size_t& index) {
  const Scope* open = Innermost(thread);
  if (open == nullptr || open->kind != ScopeKind::kGraph || frame >= thread.stack_limit ||
      thread.is_busy || thread.recorder.HasUndecided() || !IsRecording()) [[unlikely]] {
    return nullptr;
  }
  Graph* graph = open->graph;
  if (Load(graph->context) != context) [[unlikely]]
    return nullptr;
  index = graph->view.IndexOf(node);
  if (index >= graph->nodes.size() || index == graph->first_node) [[unlikely]]
    return nullptr;
  return graph;
}

// Null if the node is left alone.
[[gnu::noinline]] Graph* EnsureInvoking(ThreadState& thread, abi::Context* context,
                                        const abi::Node* node, uintptr_t frame) {
  size_t index = 0;
  Graph* graph = FindWrapped(thread, context, node, index);
  if (graph == nullptr) return nullptr;
  CatchUpIfNeeded(thread, *graph, node, frame);
  const std::span<const int> plan = graph->view.Plan();
  if (plan.empty()) return nullptr;
  if (static_cast<size_t>(plan.front()) == index || !IsInvoking(thread, *graph)) {
    BeginGraph(thread, *graph, plan, frame);
  }
  return graph;
}

[[gnu::noinline]] void FinishGraph(ThreadState& thread, Graph& graph, int status) {
  if (!IsRecording() || !IsInvoking(thread, graph)) return;
  if (graph.was_prepared && status == abi::kOk &&
      (graph.arena_grew || thread.open_invokes == 1 || graph.invokes == 1)) {
    const Busy busy(thread);
    SurveyAfterInvoke(thread, graph);
  }
  PopScope(thread);
}

// The node being initialised is the subgraph's last. Null if the subgraph is left alone.
[[gnu::noinline]] Graph* AddNode(ThreadState& thread, abi::Context* context, const Kernel& kernel,
                                 uintptr_t frame) {
  if (!IsRecording() || thread.is_busy) return nullptr;
  Graph* graph = FindGraph(thread, context);
  const Busy busy(thread);
  NoteActivity();
  EnsureRegistered(thread);
  if (graph == nullptr) graph = AddGraph(thread, context);
  if (graph == nullptr) return nullptr;
  CatchUpIfNeeded(thread, *graph, nullptr, frame);
  const size_t count = graph->view.NodeCount();
  const bool is_delegate = kernel.builtin_code == abi::kDelegate;
  if (!is_delegate) {
    // Nodes that come after the first plan replace others, in ways that are not followed.
    SetPlanSize(*graph, count,
                !g_monitor.has_unresolved_ops && !graph->has_delegate && !graph->was_prepared);
  }
  graph->nodes.resize(count);
  graph->nodes.back() = {.name = kernel.name, .builtin_code = kernel.builtin_code};
  graph->has_delegate = graph->has_delegate || is_delegate;
  return graph;
}

// Nodes are freed in order, so the search starts after the last one found.
size_t FindNodeToFree(Graph& graph, const void* user_data) {
  const size_t count = std::min(graph.nodes.size(), graph.view.NodeCount());
  for (size_t tried = 0; tried < count; ++tried) {
    const size_t index = (graph.free_cursor + tried) % count;
    if (graph.view.NodeAt(index).user_data != user_data) continue;
    graph.free_cursor = index + 1;
    return index;
  }
  return SIZE_MAX;
}

[[gnu::always_inline]] inline int CallStep(int (*with_data)(void*, abi::Context*, abi::Node*),
                                           int (*plain)(abi::Context*, abi::Node*), void* own,
                                           abi::Context* context, abi::Node* node) {
  return with_data != nullptr ? with_data(own, context, node) : plain(context, node);
}

}  // namespace

void* RunInit(abi::Context* context, const char* data, size_t length, const Kernel& kernel,
              void* own) {
  const auto call = [&]() -> void* {
    if (const auto init = kernel.original_with_data.init) return init(own, context, data, length);
    return kernel.original.init != nullptr ? kernel.original.init(context, data, length) : nullptr;
  };
  ThreadState& thread = g_thread;
  Graph* graph = AddNode(thread, context, kernel, TFMON_FRAME());
  if (graph == nullptr) return call();
  const size_t index = graph->nodes.size() - 1;
  const uint16_t depth = Enter(thread, *graph, index, nullptr, Phase::kInit, TFMON_FRAME());
  const bool is_delegate = kernel.builtin_code == abi::kDelegate && data != nullptr;
  const RowId row = graph->nodes[index].ids[static_cast<size_t>(Phase::kInit)];
  const int64_t held_before = is_delegate ? PublishedBytesOf(thread, row) : 0;
  void* user_data = call();
  Leave(thread, *graph, nullptr, depth);
  if (is_delegate) {
    // After the delegate's own pointer; an opaque one has its data there too.
    const auto* replaced =
        reinterpret_cast<const abi::IntArray* const*>(data)[kernel.is_opaque ? 2 : 1];
    OnDelegateNodeAdded(thread, *graph, row, abi::Items(replaced),
                        PublishedBytesOf(thread, row) - held_before);
  }
  return user_data;
}

int RunPrepare(abi::Context* context, abi::Node* node, const Kernel& kernel, void* own) {
  const auto call = [&] {
    return CallStep(kernel.original_with_data.prepare, kernel.original.prepare, own, context, node);
  };
  ThreadState& thread = g_thread;
  size_t index = 0;
  Graph* graph = FindWrapped(thread, context, node, index);
  if (graph == nullptr) return call();
  CatchUpIfNeeded(thread, *graph, nullptr, TFMON_FRAME());
  const uint16_t depth = Enter(thread, *graph, index, node, Phase::kPrepare, TFMON_FRAME());
  const int status = call();
  Leave(thread, *graph, node, depth);
  graph->was_prepared = true;
  thread.recognition.planning = graph;
  thread.recognition.planning_generation = graph->generation;
  return status;
}

int RunInvoke(abi::Context* context, abi::Node* node, const Kernel& kernel, void* own) {
  const auto call = [&] {
    return CallStep(kernel.original_with_data.invoke, kernel.original.invoke, own, context, node);
  };
  ThreadState& thread = g_thread;
  size_t index = 0;
  Graph* graph = ContinuedGraph(thread, context, node, TFMON_FRAME(), index);
  if (graph == nullptr) [[unlikely]] {
    graph = EnsureInvoking(thread, context, node, TFMON_FRAME());
    if (graph == nullptr) return call();
    index = graph->view.IndexOf(node);
  }
  const uint16_t depth = Enter(thread, *graph, index, node, Phase::kInvoke, TFMON_FRAME());
  const int status = call();
  Leave(thread, *graph, node, depth);
  if (index == graph->last_wrapped_node || status != abi::kOk) [[unlikely]]
    FinishGraph(thread, *graph, status);
  return status;
}

void RunFree(abi::Context* context, void* user_data, const Kernel& kernel, void* own) {
  const auto call = [&] {
    const auto with_data = kernel.original_with_data.free;
    with_data != nullptr ? with_data(own, context, user_data)
                         : kernel.original.free(context, user_data);
  };
  ThreadState& thread = g_thread;
  Graph* graph = IsRecording() && !thread.is_busy ? FindGraph(thread, context) : nullptr;
  const size_t index = graph != nullptr ? FindNodeToFree(*graph, user_data) : SIZE_MAX;
  if (index == SIZE_MAX) return call();
  CatchUpIfNeeded(thread, *graph, nullptr, TFMON_FRAME());
  if (graph->invokes == 0 && thread.depth == 0) {
    const Busy busy(thread);
    g_monitor.listener.on_moment(Moment::kInterpreterEnding);
  }
  // If the delegates are being undone, they will ask for a plan of another size.
  if (kernel.builtin_code == abi::kDelegate) SetPlanSize(*graph, 0, false);
  const uint16_t depth = Enter(thread, *graph, index, nullptr, Phase::kFree, TFMON_FRAME());
  call();
  Leave(thread, *graph, nullptr, depth);
}

}  // namespace tfmon
