#include "hooks/attach/delegates.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "hooks/apply/loads.h"
#include "hooks/attach/nodes.h"
#include "hooks/attach/replace_nodes.h"
#include "hooks/attach/thread_watch.h"
#include "hooks/graph/graph_registry.h"
#include "hooks/graph/live_delegates.h"
#include "hooks/heap/observer.h"
#include "hooks/model/layers.h"
#include "hooks/tflite/op_names.h"
#include "hooks/xnnpack/delegate_calls.h"

namespace tfmon {
namespace {

// Until the delegate hands over its kernel.
BlobId PlaceholderName() { return g_recorder.catalog.InternName(BuiltinOpName(abi::kDelegate)); }

const Scope* OpenPrepare(const ThreadState& thread) {
  const Scope* scope = Innermost(thread);
  return scope != nullptr && scope->kind == ScopeKind::kDelegatePrepare ? scope : nullptr;
}

// What the runtime allocates to partition the graph is not the delegate's, so its scope ends here.
// Returns its owner, or 0.
OwnerId EndPrepareAs(ThreadState& thread, const Graph& graph, BlobId name) {
  const Scope* scope = OpenPrepare(thread);
  if (scope == nullptr || GraphOf(*scope) != &graph) return 0;
  const OwnerId id = scope->id;
  OwnerRecord& owner = *scope->owner;
  PopScope(thread);
  const Lock lock(g_graphs.mutex());
  if (owner.name == PlaceholderName()) Store(owner.name, name);
  return owner.name == name ? id : 0;
}

// A library that does not export XNNPACK's constructor has made that delegate itself, and must
// delete it.
bool IsTheRuntimesOwn(BlobId name, const Runtime& runtime) {
  return IsXnnpack(name) && !g_monitor.program_code.Contains(runtime.key) &&
         !runtime.exports_xnnpack;
}

// Returns the real function, which each of these contexts had when it was stepped into. A graph
// does not end during a call on it.
[[gnu::noinline]] void* PrepareReplacement(abi::Context* context, const void* argument,
                                           const void* delegate, EventBuffer::Handle& span) {
  ThreadState& thread = g_thread;
  const InsideTfmon inside(thread);
  Graph& graph = *g_graphs.Find(thread, context);
  const SubgraphLayout& layout = graph.runtime->layout;
  if (IsRecording()) {
    abi::Registration registration{};
    std::memcpy(&registration, argument,
                std::min(sizeof registration, layout.node_bytes - layout.RegistrationOffset()));
    registration.builtin_code = abi::kDelegate;
    CatchUpOnThread(thread, 0);
    g_watch.delegate = {};
    const BlobId name = NameOfKernel(registration, *graph.runtime);
    if (graph.first_delegate == nullptr) graph.first_delegate = delegate;
    if (graph.first_delegate != delegate) g_recorder.storage.Note(Limitation::kLaterDelegate);
    graph.incoming = {name, EndPrepareAs(thread, graph, name)};
    ClaimWorkers(graph);
    if (!IsTheRuntimesOwn(name, *graph.runtime)) NoteDelegate(delegate);
    span = g_recorder.events.BeginEvent({.metadata1 = graph.index,
                                         .subject = g_recorder.catalog.Intern("ApplyDelegate"),
                                         .thread = thread.recorder.thread_id(),
                                         .type = EventType::kGeneral});
  }
  return Load(graph.runtime->replace_nodes);
}

[[gnu::noinline]] void FinishReplacement(abi::Context* context, EventBuffer::Handle span) {
  ThreadState& thread = CurrentThread();
  if (!IsRecording()) return;
  const InsideTfmon inside(thread);
  Graph& graph = *g_graphs.Find(thread, context);
  CatchUpOnThread(thread, 0);
  SettleNodes(thread, graph);
  g_graphs.plan_sizes().MakeReady(graph);
  g_recorder.events.EndEvent(span);
  // A signature that is never prepared has its packed weights all the same.
  if (graph.has_delegate) {
    const Lock lock(g_graphs.mutex());
    DescribeLayers(graph);
  }
  const OwnerId owner = std::exchange(graph.incoming, {}).owner;
  if (OpenPrepare(thread) != nullptr) return;
  g_watch.delegate = {.graph = {&graph, graph.generation}, .owner = owner};
  thread.recorder.Set(kBlocksObserved);
}

template <class Argument>
struct ReplaceNodes {
  static int Call(abi::Context* context, const Argument argument, const abi::IntArray* nodes,
                  void* delegate) {
    EventBuffer::Handle span = EventBuffer::kNoEvent;
    void* real = PrepareReplacement(context, &argument, delegate, span);
    if (IsApplying()) BeginPacking(*context, &argument, TFMON_FRAME());
    const int status = reinterpret_cast<decltype(&Call)>(real)(context, argument, nodes, delegate);
    if (IsApplying()) EndPacking();
    FinishReplacement(context, span);
    return status;
  }
};

void* ReplacementFor(const SubgraphLayout& layout) {
  return StandInFor<ReplaceNodes>(layout.node_bytes);
}

// The graph may be another thread's, whose delegate is just done. The runtime undoes this itself.
bool StepIn(Graph& graph) {
  Runtime& runtime = *graph.runtime;
  void* replacement = ReplacementFor(runtime.layout);
  void* current = reinterpret_cast<void*>(RacyLoad(&graph.context->replace_nodes));
  if (replacement == nullptr || runtime.checks_calls) return false;
  const auto has_stepped_in = [&](bool is_new) {
    if (IsApplying()) NoteDelegateAtWork(*graph.context, replacement, is_new);
    return true;
  };
  if (current == replacement) return has_stepped_in(false);
  const bool is_real = runtime.replace_nodes != nullptr
                           ? current == runtime.replace_nodes
                           : graph.forbidden_replace_nodes != nullptr &&
                                 current != graph.forbidden_replace_nodes &&
                                 runtime.code.Contains(current);
  if (!is_real) return false;
  Store(runtime.replace_nodes, current);
  return __atomic_compare_exchange_n(const_cast<void**>(&graph.context->replace_nodes), &current,
                                     replacement, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED) &&
         has_stepped_in(true);
}

bool HasKept(const Graph& graph, const void* block) {
  const std::span<const uintptr_t> words = graph.reader.Words();
  return std::any_of(words.begin(), words.end(), [&](const uintptr_t& word) {
    return RacyLoad(&word) == reinterpret_cast<uintptr_t>(block);
  });
}

// A delegate that never asks for the plan may already be in the runtime's ReplaceNodeSubsets...,
// whose first block comes from operator new.
bool IsDelegatesOwn(const Call& call, const DelegateSign& sign) {
  return call.origin == Origin::kAnyone ||
         (sign.came_by_new && call.origin != Origin::kRuntimeObject);
}

// Delegates that are tried in turn would have one node. Their code keeps them apart.
OwnerId OwnerOfPrepare(const Graph& graph, const void* site) {
  // A library that is loaded again keeps only the offsets within its pages.
  constexpr uintptr_t kSmallestPage = 4096;
  return g_recorder.catalog.FindOwner(
      {.kind = OwnerKind::kDelegate,
       .model = graph.interpreter->model->id,
       .subgraph = graph.index,
       .node = static_cast<int32_t>(graph.reader.NodeCount()),
       .phase = Phase::kInit,
       .name = PlaceholderName(),
       .variant = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(site) % kSmallestPage)});
}

bool IsWrappedAndAlive(const Graph& graph) {
  return graph.IsKnownAlive() && graph.runtime->access == Access::kWrapped;
}

bool MayBeAskedPlan(const Graph& graph, size_t bytes, const Call& call) {
  return call.origin == Origin::kRuntimeMalloc &&
         (Load(graph.plan_bytes) == bytes || !graph.IsPlanSizeKnown());
}

// A short plan has the size of many other vectors, but one statement saves it.
bool MayBeSavedPlan(const Graph& graph, size_t bytes, const Call& call) {
  const void* site = graph.runtime->plan_saving_site;
  return graph.AwaitsDelegate() && Load(graph.plan_bytes) == bytes + sizeof(int) &&
         (site == nullptr || site == call.site);
}

// Whether a search of the stack could find anything to do for this graph.
bool MayGiveSign(const Graph& graph, size_t bytes, const Call& call, bool is_in_polled_scope) {
  if (!IsWrappedAndAlive(graph)) return false;
  if (!is_in_polled_scope && MayBeSavedPlan(graph, bytes, call)) return true;
  const bool has_stepped_in = g_monitor.own_code.Contains(RacyLoad(&graph.context->replace_nodes));
  return MayBeAskedPlan(graph, bytes, call) &&
         (has_stepped_in ? !is_in_polled_scope : IsInDelegatesHands(graph));
}

}  // namespace

void LookForDelegate(ThreadState& thread, const void* block, size_t bytes, const Call& call) {
  // A delegate can ask again, and for other subgraphs' plans too.
  const bool is_in_polled_scope = thread.depth != 0 && thread.innermost->IsPolled();
  if (const Lock lock(g_graphs.mutex()); !g_graphs.MayHaveAny([&](const Graph& graph) {
        return MayGiveSign(graph, bytes, call, is_in_polled_scope);
      })) {
    return;
  }
  DelegateSign sign{
      .block = block, .site = call.site, .came_by_new = call.origin != Origin::kRuntimeMalloc};
  WithCallerWords(call.frame, [&](CallerWords words) {
    const Lock lock(g_graphs.mutex());
    while (Graph* graph = g_graphs.NextAmong(words)) {
      if (!IsWrappedAndAlive(*graph)) continue;
      const bool is_asked = MayBeAskedPlan(*graph, bytes, call) && StepIn(*graph);
      const bool is_saved = MayBeSavedPlan(*graph, bytes, call);
      if ((is_asked && (sign.graph.graph == nullptr || sign.is_early)) ||
          (is_saved && sign.graph.graph == nullptr)) {
        sign.graph = {graph, graph->generation};
        sign.is_early = !is_asked;
      }
    }
  });
  if (sign.graph.graph == nullptr || is_in_polled_scope) return;
  if (g_watch.delegate.graph.graph != sign.graph.graph) g_watch.delegate = sign;
  thread.recorder.Set(kBlocksObserved);
}

void FollowDelegateSign(ThreadState& thread, size_t bytes, const Call& call) {
  DelegateSign sign = std::exchange(g_watch.delegate, {});
  Graph* graph = nullptr;
  {
    const Lock lock(g_graphs.mutex());
    graph = g_graphs.Resolve(sign.graph);
    if (graph == nullptr || !IsInDelegatesHands(*graph) ||
        (sign.block != nullptr && !HasKept(*graph, sign.block))) {
      return;
    }
    if (sign.is_early) graph->runtime->plan_saving_site = sign.site;
    // That may be the plan, which is the runtime's, or the delegate's list of the same length.
    if (call.origin == Origin::kRuntimeMalloc && bytes == graph->plan_bytes) {
      if (!sign.is_early) g_watch.delegate = {.graph = sign.graph};
      thread.recorder.Set(kBlocksObserved);
      return;
    }
    if (sign.is_early && (!IsDelegatesOwn(call, sign) || !StepIn(*graph))) return;
    if (sign.owner == 0) sign.owner = OwnerOfPrepare(*graph, call.site);
    ClaimWorkers(*graph);
  }
  PushPolledScope(thread, *graph, sign.owner, ScopeKind::kDelegatePrepare);
  UncountCall(g_recorder.storage.owner(sign.owner));
}

// The runtime puts its own function back after each delegate.
bool IsDelegatePrepareOver(const Scope& scope) {
  const Lock lock(g_graphs.mutex());
  const Graph& graph = *GraphOf(scope);
  return graph.HasBegunToEnd() ||
         RacyLoad(&graph.context->replace_nodes) !=
             reinterpret_cast<uintptr_t>(ReplacementFor(graph.runtime->layout));
}

}  // namespace tfmon
