#include "hooks/model/weights.h"

#include <algorithm>
#include <utility>

#include "hooks/graph/graph_registry.h"
#include "hooks/graph/stored_weights.h"

namespace tfmon {
namespace {

// Smaller constants are shapes and biases, not worth following.
constexpr size_t kLeastWeightBytes = 4096;

int64_t LiveBytesOf(OwnerId owner) {
  const AccountId account = Load(g_recorder.storage.owner(owner).heap_account);
  return account != 0 ? Load(g_recorder.storage.account(account).counters.live_bytes) : 0;
}

bool IsWeight(const abi::Tensor* tensor) {
  return tensor != nullptr && tensor->allocation_type == abi::kConstant &&
         tensor->bytes >= kLeastWeightBytes;
}

void NoteCopies(Interpreter& interpreter, OwnerId fallback_owner) {
  ModelState& state = *interpreter.model;
  if (!std::exchange(interpreter.holds_weights, true)) ++state.weight_holders;
  if (state.id == kNoModel) return;
  int64_t bytes = state.unpacked_weights;
  int64_t largest = state.unpacked_weights;
  OwnerId largest_owner = fallback_owner;
  for (const OwnerId owner : state.packing_owners) {
    bytes += LiveBytesOf(owner);
    if (LiveBytesOf(owner) > largest) largest_owner = owner;
    largest = std::max(largest, LiveBytesOf(owner));
  }
  Model& model = g_recorder.storage.model(state.id);
  const int64_t duplicated = bytes - bytes / state.weight_holders;
  if (duplicated > model.duplicate_weight_bytes) {
    model.duplicate_weight_bytes = duplicated;
    model.duplicate_copies = state.weight_holders;
    model.weights_owner = largest_owner;
  }
  if (interpreter.repeated_weights > model.repeated_weight_bytes) {
    model.repeated_weight_bytes = interpreter.repeated_weights;
    if (model.duplicate_weight_bytes == 0) model.weights_owner = largest_owner;
  }
}

}  // namespace

int64_t PublishedBytesOf(ThreadState& thread, OwnerId owner) {
  const InsideTfmon inside(thread);
  thread.recorder.Publish(g_recorder);
  return LiveBytesOf(owner);
}

void OnDelegateNodeAdded(Graph& graph, OwnerId init_owner, std::span<const int> replaced_nodes,
                         int64_t kept_bytes) {
  g_graphs.mutex().CheckHeld();
  OwnerRecord& owner = g_recorder.storage.owner(init_owner);
  if (owner.kind != OwnerKind::kDelegate) return;
  if (!graph.interpreter->model->is_shared)
    Store(owner.replaced_nodes,
          g_recorder.catalog.Intern(
              {reinterpret_cast<const char*>(replaced_nodes.data()), replaced_nodes.size_bytes()}));

  Interpreter& interpreter = *graph.interpreter;
  if (!HasRoomFor(64 * graph.reader.Tensors().size())) return;
  int64_t weight_bytes = 0;
  int64_t repeated_bytes = 0;
  for (const size_t node : replaced_nodes) {
    for (const int input : abi::Items(graph.reader.NodeAt(node).inputs)) {
      const abi::Tensor* tensor = graph.reader.TensorAt(input);
      if (!IsWeight(tensor)) continue;
      weight_bytes += static_cast<int64_t>(tensor->bytes);
      const int packed_for =
          interpreter.packed_constants.try_emplace(tensor->data, graph.index).first->second;
      if (packed_for != graph.index) repeated_bytes += static_cast<int64_t>(tensor->bytes);
    }
  }
  // With a weight cache, the delegate keeps next to nothing for weights that it has seen.
  if (repeated_bytes != 0 && kept_bytes >= weight_bytes / 2) {
    interpreter.repeated_weights +=
        static_cast<int64_t>(static_cast<double>(kept_bytes) * static_cast<double>(repeated_bytes) /
                             static_cast<double>(weight_bytes));
  }
  const std::span<const abi::Tensor> tensors = graph.reader.Tensors();
  const auto is_weight = [](const abi::Tensor& tensor) { return IsWeight(&tensor); };
  if (kept_bytes < weight_bytes / 2 || std::none_of(tensors.begin(), tensors.end(), is_weight))
    return;

  std::vector<OwnerId>& owners = interpreter.model->packing_owners;
  if (std::find(owners.begin(), owners.end(), init_owner) == owners.end())
    owners.push_back(init_owner);
  NoteCopies(interpreter, graph.owner_id);
}

void NoteUnpackedWeights(const Graph& graph) {
  g_graphs.mutex().CheckHeld();
  if (graph.tail.bytes < static_cast<int64_t>(kLeastWeightBytes)) return;
  int64_t bytes = 0;
  for (const int index : graph.reader.Plan()) {
    const abi::Node& node = graph.reader.NodeAt(index);
    const std::span<const int> inputs = abi::Items(node.inputs);
    if (std::none_of(inputs.begin(), inputs.end(),
                     [&](int input) { return IsWeight(graph.reader.TensorAt(input)); })) {
      continue;
    }
    bytes += PersistentBytesOf(graph, node);
  }
  if (bytes == 0) return;
  g_thread.recorder.Publish(g_recorder);
  graph.interpreter->unpacked_weights += bytes;
  graph.interpreter->model->unpacked_weights += bytes;
  NoteCopies(*graph.interpreter, graph.owner_id);
}

}  // namespace tfmon
