#include "hooks/attach/nodes.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "buffer/os/kernel_copier.h"
#include "hooks/attach/control_flow.h"
#include "hooks/attach/kernels.h"
#include "hooks/graph/graph_registry.h"
#include "hooks/graph/interpreter_use.h"
#include "hooks/model/weights.h"
#include "hooks/tflite/op_names.h"
#include "hooks/tflite/subgraph_layout.h"
#include "hooks/xnnpack/delegate_calls.h"

namespace tfmon {
namespace {

// The kernel is known only once its init has returned.
constexpr std::string_view kUnnamed = "UNNAMED";

// Every release's registration has these fields. One that only names an operator may have none set.
bool IsStored(const abi::Registration& registration) {
  return registration.callbacks != abi::Callbacks{} || registration.builtin_code != 0 ||
         registration.version != 0;
}

bool IsNullOrMapped(const void* pointer) { return pointer == nullptr || IsMapped(pointer); }

// Whether it can be a registration. In a release whose nodes have grown, it is something else.
bool IsPlausible(const abi::Registration& registration, const SubgraphLayout& layout) {
  constexpr size_t kLargestKnownNodeBytes = sizeof(void*) == 8 ? 168 : 88;
  constexpr uint32_t kMostCodes = 4096;
  if (static_cast<uint32_t>(registration.builtin_code) >= kMostCodes) return false;
  return layout.node_bytes <= kLargestKnownNodeBytes ||
         (IsNullOrMapped(registration.custom_name) && IsNullOrMapped(registration.external));
}

// The runtime knows its stand-in for a missing custom op by the address of its invoke, so that must
// stay. It has no other callback, and its name is the model's string, which follows its length.
bool MayBeUnresolved(const abi::Registration& registration, const Runtime& runtime) {
  const abi::Callbacks only_invoke{.invoke = registration.callbacks.invoke};
  if (registration.builtin_code != abi::kCustom || registration.callbacks != only_invoke ||
      registration.external != nullptr || registration.custom_name == nullptr) {
    return false;
  }
  if (!runtime.is_split && runtime.code.size() != 0 &&
      !runtime.code.Contains(reinterpret_cast<const void*>(only_invoke.invoke))) {
    return false;
  }
  const uintptr_t name = reinterpret_cast<uintptr_t>(registration.custom_name);
  KernelCopier copier;
  const auto length = copier.Read<uint32_t>(name - sizeof(uint32_t));
  return name % sizeof(uint32_t) == 0 && length &&
         *length == copier.ReadText(registration.custom_name, size_t{*length} + 1).size();
}

uint32_t HashOfTensors(const abi::Node& node) {
  uint32_t hash = 1;
  for (const abi::IntArray* tensors : {node.inputs, node.outputs}) {
    for (const int index : abi::Items(tensors)) hash = hash * 31 + index;
  }
  return hash;
}

OwnerId OwnerOfInit(Graph& graph, size_t index) {
  Catalog& catalog = g_recorder.catalog;
  OwnerKey key{.model = graph.interpreter->model->id,
               .subgraph = graph.index,
               .node = static_cast<int32_t>(index),
               .phase = Phase::kInit};
  IncomingDelegate& incoming = graph.incoming;
  if (incoming.name == 0 || !IsInDelegatesHands(graph)) {
    key.name = catalog.InternName(kUnnamed);
    if (!graph.interpreter->model->is_shared)
      key.variant = HashOfTensors(graph.reader.NodeAt(index));
    return catalog.FindOwner(key);
  }
  if (incoming.owner != 0 && g_recorder.storage.owner(incoming.owner).node == key.node)
    return incoming.owner;
  key.kind = OwnerKind::kDelegate;
  key.name = incoming.name;
  const OwnerId owner = catalog.FindOwner(key);
  if (incoming.owner == 0) incoming.owner = owner;
  return owner;
}

void NameInit(OwnerRecord& owner, const NodeState& node) {
  if (owner.phase != Phase::kInit || owner.name == node.name) return;
  const std::string known(g_recorder.storage.Blob(owner.name));
  const std::string name(g_recorder.storage.Blob(node.name));
  if (known == kUnnamed) {
    Store(owner.name, node.name);
    if (node.builtin_code == abi::kDelegate)
      Store(owner.kind, OwnerKind::kDelegate);
    else if (node.builtin_code != abi::kCustom)
      Store(owner.is_builtin, 1);
  } else if (('|' + known + '|').find('|' + name + '|') == std::string::npos) {
    // Another interpreter of the model had another kernel for the same tensors.
    if (node.builtin_code == abi::kCustom) Store(owner.is_builtin, 0);
    Store(owner.name, g_recorder.catalog.InternName(known + '|' + name));
  }
}

bool MayWrap(const abi::Registration& registration, Runtime& runtime) {
  if (runtime.access != Access::kWrapped || runtime.checks_calls) return false;
  const auto* invoke = reinterpret_cast<const void*>(registration.callbacks.invoke);
  if (runtime.code.Contains(invoke) && !std::exchange(runtime.has_tried_kernel, true) &&
      IsInJumpTable(invoke)) {
    runtime.checks_calls = true;
    g_recorder.storage.Note(Limitation::kControlFlowIntegrity);
    return false;
  }
  return !MayBeUnresolved(registration, runtime);
}

// Before its kernel is wrapped.
void ShowDelegateToWorkers(WorkerGroup* workers, const abi::Registration& registration) {
  if (workers == nullptr || workers->delegate_code != 0) return;
  const bool is_opaque = registration.callbacks.invoke == nullptr;
  const std::optional<abi::Operator> op =
      is_opaque ? KernelCopier().Read(registration.external, offsetof(abi::Operator, async_kernel))
                : std::nullopt;
  const abi::Callbacks& callbacks = op ? op->callbacks : registration.callbacks;
  Store(workers->delegate_code, reinterpret_cast<uintptr_t>(callbacks.invoke));
}

void SettleNode(ThreadState& thread, Graph& graph, size_t index) {
  const abi::Registration registration = graph.reader.CopyOfRegistration(index);
  if ((!IsStored(registration) && registration.external == nullptr) ||
      !IsPlausible(registration, graph.runtime->layout))
    return;
  NodeState& node = graph.nodes[index];
  node.name = NameOfKernel(registration, *graph.runtime);
  node.builtin_code = static_cast<int16_t>(registration.builtin_code);
  const bool is_delegate = node.builtin_code == abi::kDelegate;
  if (is_delegate) ShowDelegateToWorkers(graph.interpreter->workers, registration);
  if (MayWrap(registration, *graph.runtime))
    node.is_wrapped = g_kernels.Wrap(
        *const_cast<abi::Registration*>(graph.reader.RegistrationAt(index)), registration);
  if (is_delegate && !graph.has_delegate) NoteFirstDelegate(graph, index, IsXnnpack(node.name));
  graph.has_delegate = graph.has_delegate || is_delegate;
  const OwnerId init = node.OwnerOf(Phase::kInit);
  if (init == 0) return;
  NameInit(g_recorder.storage.owner(init), node);
  if (!is_delegate || graph.runtime->access != Access::kWrapped) return;
  const std::span<const int> replaced_nodes = abi::NodesReplacedBy(graph.reader.NodeAt(index));
  EndDelegateInit(thread, graph, index, replaced_nodes);
  OnDelegateNodeAdded(graph, init, replaced_nodes,
                      PublishedBytesOf(thread, init) - graph.in_init.held_before);
}

bool MakeRoomForNodes(Graph& graph, size_t count) {
  if (count > graph.nodes.capacity() && !HasRoomFor(2 * count * sizeof(NodeState))) return false;
  graph.steps.Clear();
  graph.nodes.resize(count);
  graph.partitions.erase(graph.partitions.lower_bound(count), graph.partitions.end());
  return true;
}

// Undoing a delegate takes nodes away, and their indices are used again.
void SettleNodesBefore(ThreadState& thread, Graph& graph, size_t end) {
  SubgraphLayout& layout = graph.runtime->layout;
  if (layout.plan == 0) Store(layout.plan, FindPlan(layout, graph.reader));
  if (MakeRoomForNodes(graph, end)) {
    for (size_t index = graph.settled_nodes; index < end; ++index) SettleNode(thread, graph, index);
    Store(graph.settled_nodes, end);
  }
  graph.in_init = {};
}

bool HasLeftInit(const Graph& graph) {
  const NodeInInit& in_init = graph.in_init;
  if (graph.reader.NodeCount() != in_init.index + 1) return true;
  const std::span<const int> plan = graph.reader.Plan();
  // If the init fails, the runtime frees the node's arrays.
  return IsStored(*graph.reader.RegistrationAt(in_init.index)) ||
         (!plan.empty() && static_cast<size_t>(plan.back()) == in_init.index) ||
         (in_init.temporaries != nullptr &&
          g_recorder.blocks.Peek(in_init.temporaries).account == 0);
}

// Each of the model's nodes makes the plan longer by one. Others replace nodes.
bool IsModelsNode(const Graph& graph, size_t index) {
  const std::vector<Graph*>& siblings = graph.interpreter->graphs;
  return graph.AwaitsDelegate() && !graph.was_prepared && siblings.back() == &graph &&
         graph.reader.Plan().size() == index;
}

}  // namespace

BlobId NameOfKernel(const abi::Registration& registration, const Runtime& runtime) {
  const int32_t code = registration.builtin_code;
  std::string name;
  if (code == abi::kDelegate && runtime.code.Contains(registration.custom_name)) {
    // The runtime's constants last as long as its code, which is running.
    name.assign(registration.custom_name,
                strnlen(registration.custom_name, Catalog::kMaxNameBytes));
  } else if (code == abi::kCustom || code == abi::kDelegate) {
    // The runtime does not own the name, and seldom reads it, so a program may have freed it.
    KernelCopier copier;
    name = copier.ReadText(registration.custom_name, Catalog::kMaxNameBytes);
    const auto op =
        name.empty() ? copier.Read(registration.external, sizeof(const char*)) : std::nullopt;
    if (op) name = copier.ReadText(op->custom_name, Catalog::kMaxNameBytes);
  }
  return g_recorder.catalog.InternName(!name.empty() ? name : BuiltinOpName(code));
}

void BeginNodeInit(ThreadState& thread, Graph& graph, const void* temporaries) {
  const size_t index = graph.reader.NodeCount() - 1;
  OwnerId owner = 0;
  {
    const Lock lock(g_graphs.mutex());
    SettleNodesBefore(thread, graph, index);
    if (!MakeRoomForNodes(graph, index + 1)) return;
    g_graphs.plan_sizes().OnNodesChanged(graph, index + 1, IsModelsNode(graph, index));
    graph.nodes_start = reinterpret_cast<uintptr_t>(&graph.reader.NodeAt(0));
    owner = OwnerOfInit(graph, index);
    graph.nodes[index].OwnerOf(Phase::kInit) = owner;
    const bool is_counted =
        !g_monitor.is_malloc_wrapped && g_recorder.blocks.Peek(temporaries).account != 0;
    graph.in_init = {&thread, index, is_counted ? temporaries : nullptr};
    if (IsInDelegatesHands(graph)) {
      ClaimWorkers(graph);
      graph.in_init.held_before = PublishedBytesOf(thread, owner);
      if (graph.runtime->access == Access::kWrapped && graph.runtime->is_redirected &&
          (graph.incoming.name == 0 || IsXnnpack(graph.incoming.name))) {
        BeginDelegateCall(thread, owner, Phase::kInit);
      }
    }
  }
  PushPolledScope(thread, graph, owner, ScopeKind::kNodeInit);
}

bool IsNodeInitOver(ThreadState& thread, const Scope& scope) {
  const Lock lock(g_graphs.mutex());
  Graph& graph = *GraphOf(scope);
  if (graph.in_init.thread != &thread || graph.HasBegunToEnd()) return true;
  if (!HasLeftInit(graph)) return false;
  SettleNodesBefore(thread, graph, std::min(graph.in_init.index + 1, graph.reader.NodeCount()));
  return true;
}

void SettleNodes(ThreadState& thread, Graph& graph) {
  const Lock lock(g_graphs.mutex());
  // An init can run another node's callbacks.
  if (graph.HasBegunToEnd() || (graph.in_init.thread != nullptr && !HasLeftInit(graph))) return;
  SettleNodesBefore(thread, graph, graph.reader.NodeCount());
}

}  // namespace tfmon
