#include "hooks/attach/kernel_calls.h"

#include <algorithm>

#include "hooks/attach/block_classifier.h"
#include "hooks/attach/invokes.h"
#include "hooks/attach/thread_watch.h"
#include "hooks/graph/graph_registry.h"
#include "hooks/heap/observer.h"
#include "hooks/heap/scopes.h"
#include "hooks/model/layers.h"
#include "hooks/model/subgraph_stats.h"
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
  thread.may_have_allocated = true;
}

[[gnu::noinline]] void InspectIfFirstPrepare(ThreadState& thread, const Graph& graph,
                                             size_t index) {
  const std::span<const int> plan = graph.reader.Plan();
  if (plan.empty() || static_cast<size_t>(plan.front()) != index) return;
  const InsideTfmon inside(thread);
  InspectBeforePrepares(graph);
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
  thread.may_have_allocated = false;
  if (graph.nodes[index].OwnerOf(phase) == 0) [[unlikely]]
    LookUpOwner(thread, graph, index, phase);
  const NodeState& state = graph.nodes[index];
  OwnerRecord* owner = phase == Phase::kInvoke ? state.invoke_record
                                               : &g_recorder.storage.owner(state.OwnerOf(phase));
  // The hot path leaves no sign, and it takes the blocks of any owner that has an account.
  if (Load(owner->heap_account) != 0) thread.may_have_allocated = true;
  const uint16_t depth = thread.depth;
  g_classification.planning.graph = nullptr;
  PushScope(thread,
            {.owner = owner,
             .id = state.OwnerOf(phase),
             .kind = ScopeKind::kKernel,
             .stack_limit = frame,
             .workers = &graph.interpreter->workers,
             .subject = &graph,
             .detail = node},
            IsShared(graph));
  return depth;
}

[[gnu::always_inline]] inline void ClaimTensorsOf(ThreadState& thread, const Graph& graph,
                                                  const abi::Node& node) {
  ClaimMissedTensors(thread, graph, abi::Items(node.outputs));
  ClaimMissedTensors(thread, graph, abi::Items(node.temporaries));
}

[[gnu::noinline]] void SettleTensors(ThreadState& thread, Graph& graph, const abi::Node* node) {
  if (thread.recorder.HasUndecided()) {
    const InsideTfmon inside(thread);
    DecideBlock(thread);
  }
  if (node == nullptr) return;
  if (HasDelegateCall(thread) && thread.innermost != nullptr &&
      thread.innermost->owner->phase == Phase::kInvoke) [[unlikely]] {
    const InsideTfmon inside(thread);
    const Lock lock(g_graphs.mutex());
    EndDelegateCall(thread, graph, graph.reader.IndexOf(node));
  }
  ClaimTensorsOf(thread, graph, *node);
}

[[gnu::noinline]] void LeaveSlowly(ThreadState& thread, uint16_t depth, uintptr_t frame) {
  if (thread.recorder.Has(kBlocksObserved)) {
    const InsideTfmon inside(thread);
    g_observer->CatchUp(thread, 0);
  }
  const bool is_open = thread.depth > depth && thread.scopes[depth].stack_limit == frame;
  is_open || depth == kMaxScopeDepth ? PopScopesTo(thread, depth) : OnOpResumed(thread);
}

// Returns the thread that the op has ended on.
[[gnu::always_inline]] inline ThreadState& Leave(Graph& graph, const abi::Node* node,
                                                 uint16_t depth, uintptr_t frame) {
  ThreadState& thread = g_thread;
  if (!IsRecording()) [[unlikely]]
    return thread;
  // A deferred call here is another fiber's, or that of a kernel which has thrown.
  OpenDeferredScope(thread);
  if (thread.may_have_allocated) SettleTensors(thread, graph, node);
  if (thread.depth == depth + 1 && thread.innermost->stack_limit == frame) [[likely]] {
    PopScope(thread);
  } else {
    LeaveSlowly(thread, depth, frame);
  }
  // The outer kernel's own allocations are not known apart from this one's.
  thread.may_have_allocated = true;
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

// The step of a node that has just run in a scope lets its next calls do without one.
[[gnu::always_inline]] inline void FillStep(Step& step, const ThreadState& thread, Graph& graph,
                                            const NodeState& state, const abi::Node* node,
                                            uintptr_t frame) {
  OwnerRecord& owner = *state.invoke_record;
  const uint32_t tag = TagOf(Load(owner.heap_account));
  step.running = {{tag, tag}, state.OwnerOf(Phase::kInvoke), 1};
  step.owner = &owner;
  step.stack_bytes = thread.stack_limit - frame;
  step.untimed_mask = WantsSpanForEachCall(owner, Load(owner.calls) + 1) ? 0 : kCallsForASpan - 1;
  step.plain_mask = tag == 0 ? step.untimed_mask : 0;
  step.live_interpreters = &graph.interpreter->model->live_interpreters;
  step.graph = &graph;
  Store(step.detail, node);
}

// A deferred call only stores who is running. So the thread expects one only if nothing else is to
// be done before it: no workers to tell, no arena to look for and no block to look at.
[[gnu::always_inline]] inline void ExpectNextStep(ThreadState& thread, Graph& graph, size_t index,
                                                  const abi::Node* node, uintptr_t frame) {
  if (!graph.steps.AreLinked() || !IsInvoking(thread, graph) || frame >= thread.stack_limit ||
      graph.interpreter->workers != nullptr || g_classification.planning.graph != nullptr ||
      thread.recorder.Has(kHasNoSlot | kHasUndecidedBlock | kBlocksObserved) ||
      thread.depth == kMaxScopeDepth || !IsRecording()) {
    return;
  }
  Step& step = graph.steps[index];
  if (index != graph.first_node) FillStep(step, thread, graph, graph.nodes[index], node, frame);
  thread.deferred = step.next;
}

// A kernel may end on another thread, as a fiber does. The functions that leave one are therefore
// not inlined, or the compiler would keep the first thread's addresses.
[[gnu::noinline]] int LeavePrepare(Graph& graph, const abi::Node* node, uint16_t depth,
                                   uintptr_t frame, int status) {
  Leave(graph, node, depth, frame);
  graph.was_prepared = true;
  g_classification.planning = {&graph, graph.generation};
  return status;
}

[[gnu::noinline]] void LeaveFree(Graph& graph, uint16_t depth, uintptr_t frame) {
  Leave(graph, nullptr, depth, frame);
}

[[gnu::noinline]] int LeaveInvoke(Graph& graph, size_t index, const abi::Node* node, uint16_t depth,
                                  uintptr_t frame, int status) {
  ThreadState& thread = Leave(graph, node, depth, frame);
  if (index == graph.last_wrapped_node || status != abi::kOk) {
    FinishGraph(thread, graph, status);
  } else {
    ExpectNextStep(thread, graph, index, node, frame);
  }
  return status;
}

template <class... Own>
[[gnu::noinline]] int InvokeInScope(Own... own, abi::Context* context, abi::Node* node,
                                    InvokeFunction<Own...> invoke, uintptr_t frame) {
  ThreadState& thread = g_thread;
  size_t index = 0;
  OpenDeferredScope(thread);
  Graph* graph = ContinuedGraph(thread, context, node, frame, index);
  if (graph == nullptr) {
    graph = EnsureInvoking(thread, context, node, frame);
    if (graph == nullptr) return invoke(own..., context, node);
    index = graph->reader.IndexOf(node);
  }
  const uint16_t depth = Enter(thread, *graph, index, node, Phase::kInvoke, frame);
  return LeaveInvoke(*graph, index, node, depth, frame, invoke(own..., context, node));
}

// The call has got a scope, or has failed. If it has no scope, another fiber has closed that.
[[gnu::noinline]] int LeaveStepSlowly(int status, const Step& step) {
  ThreadState& thread = g_thread;
  if (!IsRecording()) return status;
  OpenDeferredScope(thread);
  Graph& graph = *step.graph;
  for (uint16_t depth = thread.depth; depth-- > 0;) {
    const Scope& scope = thread.scopes[depth];
    if (scope.id != step.running.owner || GraphOf(scope) != &graph) continue;
    const abi::Node* node = NodeOf(scope);
    return LeaveInvoke(graph, graph.reader.IndexOf(node), node, depth, scope.stack_limit, status);
  }
  OnOpResumed(thread);
  if (status != abi::kOk) FinishGraph(thread, graph, status);
  return status;
}

[[gnu::noinline]] int LeaveStep(int status, const Step& step) {
  ThreadState& thread = g_thread;
  if (status != abi::kOk || thread.deferred != &step || !IsRecording()) [[unlikely]]
    return LeaveStepSlowly(status, step);
  thread.recorder.ShowRunningInSlot(thread.innermost->running);
  KeepOrder();
  thread.deferred = step.next;
  return status;
}

[[gnu::noinline]] int LeaveAllocatingStep(int status, const Step& step, const abi::Node& node) {
  if (g_thread.deferred == &step && IsRecording()) ClaimTensorsOf(g_thread, *step.graph, node);
  return LeaveStep(status, step);
}

// The step's op is to be timed, or allocates, or may be running on another thread too.
template <class... Own>
[[gnu::noinline]] int InvokeStep(Own... own, abi::Context* context, abi::Node* node,
                                 InvokeFunction<Own...> invoke, uintptr_t frame) {
  const auto& step = static_cast<const Step&>(*g_thread.deferred);
  if (((Load(step.owner->calls) + 1) & step.untimed_mask) == 0)
    return InvokeInScope<Own...>(own..., context, node, invoke, frame);
  CountCall(*step.owner, Load(*step.live_interpreters) > 1);
  g_thread.recorder.ShowRunningInSlot(step.running);
  const int status = invoke(own..., context, node);
  return step.plain_mask != 0 ? LeaveStep(status, step) : LeaveAllocatingStep(status, step, *node);
}

template <class... Own>
[[gnu::always_inline]] inline int InvokeExpected(Own... own, abi::Context* context, abi::Node* node,
                                                 InvokeFunction<Own...> invoke, uintptr_t frame) {
  ThreadState& thread = g_thread;
  if (LoadInPlace(thread.deferred->detail) != node) [[unlikely]]
    return InvokeInScope<Own...>(own..., context, node, invoke, frame);
  const auto& step = static_cast<const Step&>(*thread.deferred);
  const uint64_t calls = Load(step.owner->calls) + 1;
  if ((calls & step.plain_mask) == 0 || LoadInPlace(*step.live_interpreters) > 1) [[unlikely]]
    return InvokeStep<Own...>(own..., context, node, invoke, frame);
  Store(step.owner->calls, calls);
  thread.recorder.ShowRunningInSlot(step.running);
  return LeaveStep(invoke(own..., context, node), step);
}

}  // namespace

int RunInvoke(abi::Context* context, abi::Node* node, InvokeFunction<> invoke) {
  return InvokeExpected<>(context, node, invoke, TFMON_FRAME());
}

int RunInvoke(void* own, abi::Context* context, abi::Node* node, InvokeFunction<void*> invoke) {
  return InvokeExpected<void*>(own, context, node, invoke, TFMON_FRAME());
}

int RunPrepare(abi::Context* context, abi::Node* node, const Kernel& kernel, void* own) {
  const auto call = [&] {
    const auto with_data = kernel.original_with_data.prepare;
    return with_data != nullptr ? with_data(own, context, node)
                                : kernel.original.prepare(context, node);
  };
  ThreadState& thread = g_thread;
  size_t index = 0;
  Graph* graph = FindWrapped(thread, context, node, index);
  if (graph == nullptr) return call();
  CatchUpIfNeeded(thread, *graph, nullptr, TFMON_FRAME());
  if (thread.open_invokes == 0) InspectIfFirstPrepare(thread, *graph, index);
  const uint16_t depth = Enter(thread, *graph, index, node, Phase::kPrepare, TFMON_FRAME());
  const bool is_followed = graph->nodes[index].builtin_code == abi::kDelegate &&
                           BeginDelegatePrepare(thread, *graph, index);
  const int status = call();
  if (is_followed) EndDelegatePrepare(CurrentThread(), *graph, index);
  return LeavePrepare(*graph, node, depth, TFMON_FRAME(), status);
}

void RunFree(abi::Context* context, void* user_data, const Kernel& kernel, void* own) {
  const auto call = [&] {
    const auto with_data = kernel.original_with_data.free;
    with_data != nullptr ? with_data(own, context, user_data)
                         : kernel.original.free(context, user_data);
  };
  ThreadState& thread = g_thread;
  Graph* graph = IsRecording() && !IsInsideTfmon(thread) ? g_graphs.Find(thread, context) : nullptr;
  const size_t index = graph != nullptr ? FindNodeToFree(*graph, user_data) : SIZE_MAX;
  if (index == SIZE_MAX) return call();
  OpenDeferredScope(thread);
  CatchUpIfNeeded(thread, *graph, nullptr, TFMON_FRAME());
  if (thread.depth == 0) {
    const InsideTfmon inside(thread);
    g_monitor.listener.on_moment(Moment::kInterpreterEnding);
  }
  if (graph->nodes[index].builtin_code == abi::kDelegate) ForgetPartition(thread, *graph, index);
  // If the delegates are being undone, they will ask for a plan of another size.
  if (graph->nodes[index].builtin_code == abi::kDelegate && !graph->HasBegunToEnd()) {
    g_graphs.plan_sizes().OnNodesChanged(*graph, 0, false);
    if (thread.open_invokes != 0 || !Load(graph->runtime->is_malloc_known)) LookForNodes(thread);
  }
  const uint16_t depth = Enter(thread, *graph, index, nullptr, Phase::kFree, TFMON_FRAME());
  call();
  LeaveFree(*graph, depth, TFMON_FRAME());
}

}  // namespace tfmon
