#include "hooks/graph/stored_weights.h"

#include <algorithm>
#include <utility>

namespace tfmon {
namespace {

bool IsConstant(const abi::Tensor* tensor) {
  return tensor != nullptr && tensor->allocation_type == abi::kConstant;
}

void FindUnpackers(Graph& graph) {
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const int32_t code = graph.nodes[index].builtin_code;
    const std::span<const int> inputs = abi::Items(graph.reader.NodeAt(index).inputs);
    const std::span<const int> outputs = abi::Items(graph.reader.NodeAt(index).outputs);
    if ((code == abi::kDequantize || code == abi::kDensify) && inputs.size() == 1 &&
        outputs.size() == 1 && inputs[0] != outputs[0] && !graph.unpackers.contains(outputs[0]) &&
        !IsConstant(graph.reader.TensorAt(outputs[0])) &&
        (IsConstant(graph.reader.TensorAt(inputs[0])) || graph.unpackers.contains(inputs[0]))) {
      graph.unpackers[outputs[0]] = static_cast<int>(index);
    }
  }
}

}  // namespace

int UnpackerOf(Graph& graph, int tensor) {
  if (!std::exchange(graph.knows_unpackers, true)) FindUnpackers(graph);
  const auto found = graph.unpackers.find(tensor);
  return found != graph.unpackers.end() ? found->second : -1;
}

int SourceOf(Graph& graph, int tensor) {
  const auto inputs = abi::Items(graph.reader.NodeAt(UnpackerOf(graph, tensor)).inputs);
  return inputs.empty() ? -1 : inputs[0];
}

const abi::Tensor* StoredFormOf(Graph& graph, int tensor) {
  while (UnpackerOf(graph, tensor) >= 0) tensor = SourceOf(graph, tensor);
  const abi::Tensor* stored = graph.reader.TensorAt(tensor);
  return IsConstant(stored) ? stored : nullptr;
}

int64_t PersistentBytesOf(const Graph& graph, const abi::Node& node) {
  int64_t bytes = 0;
  for (const auto* list : {node.outputs, node.temporaries}) {
    for (const int made : abi::Items(list)) {
      const abi::Tensor* tensor = graph.reader.TensorAt(made);
      if (tensor != nullptr && tensor->allocation_type == abi::kInPersistentArena &&
          !tensor->is_variable) {
        bytes += static_cast<int64_t>(tensor->bytes);
      }
    }
  }
  return bytes;
}

int64_t StoredBytesOf(const Graph& graph, std::span<const int> nodes) {
  std::vector<const abi::Tensor*> constants;
  for (const int node : nodes) {
    for (const int input : abi::Items(graph.reader.NodeAt(node).inputs)) {
      if (IsConstant(graph.reader.TensorAt(input)))
        constants.push_back(graph.reader.TensorAt(input));
    }
  }
  std::sort(constants.begin(), constants.end());
  constants.erase(std::unique(constants.begin(), constants.end()), constants.end());
  int64_t bytes = 0;
  for (const abi::Tensor* tensor : constants) bytes += static_cast<int64_t>(tensor->bytes);
  return bytes;
}

}  // namespace tfmon
