#include "hooks/attach/kernel_calls.h"

#include <algorithm>

#include "hooks/attach/block_classifier.h"
#include "hooks/attach/invokes.h"
#include "hooks/graph/graph_registry.h"
#include "hooks/heap/scopes.h"
#include "hooks/model/layers.h"
#include "hooks/xnnpack/delegate_calls.h"

namespace tfmon {
namespace {

[[gnu::noinline]] void LookUpOwner(ThreadState& thread, Graph& graph, size_t index, Phase phase) {
  const InsideTfmon inside(thread);
  NoteActivity();
  NodeState& node = graph.nodes[index];
  const OwnerId id = node.OwnerOf(phase) = g_recorder.catalog.FindOwner(
      {.kind = node.builtin_code == abi::kDelegate ? OwnerKind::kDelegate : OwnerKind::kOp,
       .model = graph.interpreter->model->id,
       .subgraph = graph.index,
       .node = static_cast<int32_t>(index),
       .phase = phase,
       .name = node.name});
  OwnerRecord& owner = g_recorder.storage.owner(id);
  if (node.builtin_code != abi::kCustom && node.builtin_code != abi::kDelegate)
    Store(owner.is_builtin, 1);
  if (phase != Phase::kInvoke) return;
  node.invoke_record = &owner;
  // A node warms up in its own first run, which a branch or a changed plan can put off.
  thread.recorder.SetSteady(g_recorder, false);
  // Older versions of XNNPACK put off their tables until then.
  if (node.builtin_code != abi::kDelegate || !graph.partitions.contains(index)) return;
  BeginDelegateCall(thread, id, phase);
  thread.has_allocated = true;
}

[[gnu::noinline]] bool BeginDelegatePrepare(ThreadState& thread, Graph& graph, size_t index) {
  const InsideTfmon inside(thread);
  return BeginPartitionsPrepare(thread, graph, index);
}

[[gnu::noinline]] void EndDelegatePrepare(ThreadState& thread, Graph& graph, size_t index) {
  if (!IsRecording()) return;
  const InsideTfmon inside(thread);
  const Lock lock(g_graphs.mutex());
  EndDelegateCall(thread, graph, index);
  // The invoke that follows may be killed, or may never come.
  if (!graph.is_described && thread.open_invokes == 0 && !graph.partitions.empty() &&
      graph.partitions.rbegin()->first == index) {
    DescribeLayers(graph);
  }
}

// Its blocks are about to go.
[[gnu::noinline]] void ForgetPartition(ThreadState& thread, Graph& graph, size_t index) {
  const InsideTfmon inside(thread);
  const Lock lock(g_graphs.mutex());
  graph.partitions.erase(index);
  graph.copied_tensors.clear();
  graph.has_missed_calls = false;
}

// Returns the depth to go back to.
[[gnu::always_inline]] inline uint16_t Enter(ThreadState& thread, Graph& graph, size_t index,
                                             abi::Node* node, Phase phase, uintptr_t frame) {
  thread.has_allocated = false;
  if (graph.nodes[index].OwnerOf(phase) == 0) [[unlikely]]
    LookUpOwner(thread, graph, index, phase);
  const NodeState& state = graph.nodes[index];
  const uint16_t depth = thread.depth;
  thread.classification.planning.graph = nullptr;
  PushScope(thread,
            {.owner = phase == Phase::kInvoke ? state.invoke_record
                                              : &g_recorder.storage.owner(state.OwnerOf(phase)),
             .id = state.OwnerOf(phase),
             .kind = ScopeKind::kKernel,
             .stack_limit = frame,
             .workers = &graph.interpreter->workers,
             .graph = &graph,
             .node = node},
            IsShared(graph));
  return depth;
}

[[gnu::noinline]] void SettleTensors(ThreadState& thread, Graph& graph, const abi::Node* node) {
  if (thread.recorder.HasUndecided()) {
    const InsideTfmon inside(thread);
    DecideBlock(thread);
  }
  if (node == nullptr) return;
  if (thread.watch.delegate_call != nullptr && thread.innermost != nullptr &&
      thread.innermost->owner->phase == Phase::kInvoke) [[unlikely]] {
    const InsideTfmon inside(thread);
    const Lock lock(g_graphs.mutex());
    EndDelegateCall(thread, graph, graph.reader.IndexOf(node));
  }
  ClaimMissedTensors(thread, graph, abi::Items(node->outputs));
  ClaimMissedTensors(thread, graph, abi::Items(node->temporaries));
}

[[gnu::noinline]] void LeaveSlowly(ThreadState& thread, uint16_t depth, uintptr_t frame) {
  if (thread.watch.is_on) {
    const InsideTfmon inside(thread);
    g_monitor.listener.on_watched_call(thread);
  }
  const bool is_open = thread.depth > depth && thread.scopes[depth].stack_limit == frame;
  is_open || depth == kMaxScopeDepth ? PopScopesTo(thread, depth) : OnOpResumed(thread);
}

// Returns the thread that the op has ended on.
[[gnu::always_inline]] inline ThreadState& Leave(Graph& graph, const abi::Node* node,
                                                 uint16_t depth, uintptr_t frame) {
  ThreadState& thread = CurrentThread();
  if (!IsRecording()) [[unlikely]]
    return thread;
  // Another fiber's, or that of a kernel which has thrown.
  OpenDeferredScope(thread);
  if (thread.has_allocated) SettleTensors(thread, graph, node);
  if (thread.depth == depth + 1 && thread.innermost->stack_limit == frame) [[likely]] {
    PopScope(thread);
  } else {
    LeaveSlowly(thread, depth, frame);
  }
  // The outer kernel's own allocations are not known apart from this one's.
  thread.has_allocated = true;
  return thread;
}

// Nodes are freed in order, so the search starts after the last one found.
size_t FindNodeToFree(Graph& graph, const void* user_data) {
  const size_t count = std::min(graph.nodes.size(), graph.reader.NodeCount());
  for (size_t tried = 0; tried < count; ++tried) {
    const size_t index = (graph.free_cursor + tried) % count;
    if (graph.reader.NodeAt(index).user_data != user_data) continue;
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

// Not for a call that has more to do: to end its subgraph, to tell workers, or to be timed.
[[gnu::always_inline]] inline bool TryDefer(ThreadState& thread, const Graph& graph, size_t index,
                                            const abi::Node* node, uintptr_t frame) {
  const NodeState& state = graph.nodes[index];
  OwnerRecord* owner = state.invoke_record;
  if (owner == nullptr || index == graph.last_wrapped_node ||
      graph.interpreter->workers != nullptr || WantsSpan(*owner, Load(owner->calls) + 1))
      [[unlikely]] {
    return false;
  }
  CountCall(*owner, IsShared(graph));
  const OwnerId id = state.OwnerOf(Phase::kInvoke);
  thread.classification.planning.graph = nullptr;
  thread.deferred.node = node;
  thread.deferred.owner = owner;
  thread.deferred.id = id;
  thread.recorder.CloseQuickPath();
  thread.recorder.ShowOwner(id);
  KeepOrder();
  thread.deferred.frame = frame;
  return true;
}

// False if the call has a scope to leave.
[[gnu::always_inline]] inline bool TryEndDeferred(ThreadState& thread, const Graph& graph,
                                                  uint16_t depth, uintptr_t frame) {
  if (thread.deferred.frame != frame || !IsRecording()) return false;
  thread.deferred.frame = 0;
  KeepOrder();
  // A signal handler may have opened it just now.
  if (thread.depth != depth) [[unlikely]]
    return false;
  thread.recorder.ShowOwner(graph.owner_id);
  return true;
}

[[gnu::always_inline]] inline int CallInvoke(abi::Context* context, abi::Node* node,
                                             const Kernel& kernel, void* own) {
  return CallStep(kernel.original_with_data.invoke, kernel.original.invoke, own, context, node);
}

[[gnu::noinline]] int LeaveDeferred(Graph& graph, const abi::Node* node, uint16_t depth,
                                    uintptr_t frame, int status) {
  ThreadState& thread = Leave(graph, node, depth, frame);
  if (status != abi::kOk) FinishGraph(thread, graph, status);
  return status;
}

[[gnu::noinline]] int InvokeInScope(abi::Context* context, abi::Node* node, const Kernel& kernel,
                                    void* own, uintptr_t frame) {
  ThreadState& thread = g_thread;
  size_t index = 0;
  Graph* graph = ContinuedGraph(thread, context, node, frame, index);
  if (graph == nullptr) {
    graph = EnsureInvoking(thread, context, node, frame);
    if (graph == nullptr) return CallInvoke(context, node, kernel, own);
    index = graph->reader.IndexOf(node);
  }
  const uint16_t depth = Enter(thread, *graph, index, node, Phase::kInvoke, frame);
  const int status = CallInvoke(context, node, kernel, own);
  ThreadState& last_thread = Leave(*graph, node, depth, frame);
  if (index == graph->last_wrapped_node || status != abi::kOk)
    FinishGraph(last_thread, *graph, status);
  return status;
}

}  // namespace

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
  const bool is_followed = graph->nodes[index].builtin_code == abi::kDelegate &&
                           BeginDelegatePrepare(thread, *graph, index);
  const int status = call();
  if (is_followed) EndDelegatePrepare(CurrentThread(), *graph, index);
  ThreadState& last_thread = Leave(*graph, node, depth, TFMON_FRAME());
  graph->was_prepared = true;
  last_thread.classification.planning = {graph, graph->generation};
  return status;
}

int RunInvoke(abi::Context* context, abi::Node* node, const Kernel& kernel, void* own) {
  ThreadState& thread = g_thread;
  size_t index = 0;
  Graph* graph = ContinuedGraph(thread, context, node, TFMON_FRAME(), index);
  const uint16_t depth = thread.depth;
  if (graph == nullptr || !TryDefer(thread, *graph, index, node, TFMON_FRAME())) [[unlikely]]
    return InvokeInScope(context, node, kernel, own, TFMON_FRAME());
  const int status = CallInvoke(context, node, kernel, own);
  if (status == abi::kOk && TryEndDeferred(CurrentThread(), *graph, depth, TFMON_FRAME()))
      [[likely]]
    return abi::kOk;
  return LeaveDeferred(*graph, node, depth, TFMON_FRAME(), status);
}

void RunFree(abi::Context* context, void* user_data, const Kernel& kernel, void* own) {
  const auto call = [&] {
    const auto with_data = kernel.original_with_data.free;
    with_data != nullptr ? with_data(own, context, user_data)
                         : kernel.original.free(context, user_data);
  };
  ThreadState& thread = g_thread;
  Graph* graph =
      IsRecording() && !thread.is_inside_tfmon ? g_graphs.Find(thread, context) : nullptr;
  const size_t index = graph != nullptr ? FindNodeToFree(*graph, user_data) : SIZE_MAX;
  if (index == SIZE_MAX) return call();
  OpenDeferredScope(thread);
  CatchUpIfNeeded(thread, *graph, nullptr, TFMON_FRAME());
  if (graph->invokes == 0 && thread.depth == 0) {
    const InsideTfmon inside(thread);
    g_monitor.listener.on_moment(Moment::kInterpreterEnding);
  }
  if (graph->nodes[index].builtin_code == abi::kDelegate) ForgetPartition(thread, *graph, index);
  // If the delegates are being undone, they will ask for a plan of another size.
  if (graph->nodes[index].builtin_code == abi::kDelegate && !graph->HasBegunToEnd()) {
    g_graphs.plan_sizes().Set(*graph, 0, false);
    if (thread.open_invokes != 0 || !Load(graph->runtime->is_malloc_known))
      thread.watch.LookForNodes();
  }
  const uint16_t depth = Enter(thread, *graph, index, nullptr, Phase::kFree, TFMON_FRAME());
  call();
  Leave(*graph, nullptr, depth, TFMON_FRAME());
}

}  // namespace tfmon
