#include "hooks/model/holdings.h"

#include <algorithm>
#include <string_view>

#include "hooks/graph/graph_registry.h"
#include "hooks/graph/tensor_names.h"

namespace tfmon {
namespace {

void Hold(const Graph& graph, Detail detail, BlobId name, size_t bytes) {
  Holding*& holding = graph.interpreter->model->holdings[{detail, name}];
  if (holding == nullptr) {
    const int64_t index =
        g_recorder.storage.Append<Table::kHoldings>({.bytes = static_cast<int64_t>(bytes),
                                                     .owner = graph.owner_id,
                                                     .name = name,
                                                     .detail = detail});
    if (index < 0) return;
    holding = &g_recorder.storage.At<Table::kHoldings>(index);
  }
  Store(holding->bytes, std::max(holding->bytes, static_cast<int64_t>(bytes)));
}

// A variable is as large as what was last assigned to it.
void NoteVariables(const Graph& graph) {
  DenseMap<int, const char*> names;  // By the tensor of its handle.
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const abi::Node& node = graph.reader.NodeAt(index);
    const std::span<const int> inputs = abi::Items(node.inputs);
    const std::span<const int> outputs = abi::Items(node.outputs);
    const int32_t code = graph.nodes[index].builtin_code;
    if (code == abi::kVarHandle && outputs.size() == 1 && node.builtin_data != nullptr)
      names[outputs[0]] = static_cast<const abi::VarHandleOptions*>(node.builtin_data)->shared_name;
    if (code != abi::kAssignVariable || inputs.size() != 2 || !names.contains(inputs[0])) continue;
    if (const abi::Tensor* value = graph.reader.TensorAt(inputs[1]))
      Hold(graph, Detail::kVariables, NameInModel(graph, names[inputs[0]]), value->bytes);
  }
}

// Signatures share buffers, and an output can be written over an input. The first name stays.
void NoteBuffers(Graph& graph) {
  graph.buffers.clear();
  DenseSet<uintptr_t> known;
  for (const Graph* sibling : graph.interpreter->graphs) {
    if (sibling == nullptr) continue;
    for (const NamedRange& buffer : sibling->buffers) known.insert(buffer.range.begin);
  }
  for (const auto tensors : {graph.reader.Inputs(), graph.reader.Outputs()}) {
    for (const int index : tensors) {
      const abi::Tensor* tensor = graph.reader.TensorAt(index);
      if (tensor == nullptr || tensor->allocation_type != abi::kProgramsBuffer) continue;
      const auto start = reinterpret_cast<uintptr_t>(tensor->data);
      if (start == 0 || !known.insert(start).second) continue;
      const BlobId name = NameOfTensor(graph, index);
      const Detail detail = g_recorder.storage.Blob(name).find("kv_cache") != std::string_view::npos
                                ? Detail::kKvCache
                                : Detail::kTensorBuffers;
      graph.buffers.push_back({{start, start + tensor->bytes}, detail});
      Hold(graph, detail, name, tensor->bytes);
    }
  }
}

// They can lie in a file of their own.
void NoteWeights(Graph& graph) {
  for (const abi::Tensor& tensor : graph.reader.Tensors()) {
    const auto start = reinterpret_cast<uintptr_t>(tensor.data);
    if (tensor.allocation_type == abi::kConstant && start != 0 && tensor.bytes >= 16 * PageBytes())
      graph.buffers.push_back({{start, start + tensor.bytes}, Detail::kNone});
  }
}

}  // namespace

void NoteHoldings(Graph& graph) {
  g_graphs.mutex().CheckHeld();
  if (graph.runtime->access != Access::kWrapped || graph.owner->kind != OwnerKind::kSubgraph ||
      !HasRoomFor(128 * graph.reader.Tensors().size())) {
    return;
  }
  NoteVariables(graph);
  NoteBuffers(graph);
  NoteWeights(graph);
}

}  // namespace tfmon
