#include "hooks/model/micro_kinds.h"

#include <algorithm>

#include "hooks/process/monitor.h"

namespace tfmon {
namespace {

void Add(KindUsage& kind, int64_t requested_bytes, int64_t used_bytes, int64_t count) {
  kind.requested_bytes += requested_bytes;
  kind.used_bytes += std::max(requested_bytes, used_bytes);
  kind.count += count;
}

void AddBlock(KindUsage& kind, const void* block, size_t bytes, size_t count) {
  if (block == nullptr) return;
  Add(kind, static_cast<int64_t>(bytes), static_cast<int64_t>(g_recorder.blocks.Peek(block).bytes),
      static_cast<int64_t>(count));
}

void AddArray(KindUsage& kind, const abi::IntArray* array, size_t count) {
  AddBlock(kind, array, sizeof(int) * (1 + abi::Items(array).size()), count);
}

void AddTensor(std::array<KindUsage, kAllocationKindCount>& kinds, const abi::Tensor& tensor) {
  constexpr int64_t kAlignment = 64;
  AddArray(kinds[kPersistentTensors], tensor.dims, 1);
  AddArray(kinds[kPersistentTensors], tensor.dims_signature, 1);
  if (tensor.quantization.type == abi::AffineQuantization::kType &&
      tensor.quantization.parameters != nullptr) {
    const auto* affine =
        static_cast<const abi::AffineQuantization*>(tensor.quantization.parameters);
    AddBlock(kinds[kQuantization], affine, sizeof *affine, 1);
    AddArray(kinds[kQuantization], affine->scales, 0);
    AddArray(kinds[kQuantization], affine->zero_points, 0);
  }
  if (tensor.allocation_type == abi::kInPersistentArena && tensor.data != nullptr &&
      tensor.bytes != 0) {
    const auto bytes = static_cast<int64_t>(tensor.bytes);
    Add(kinds[tensor.is_variable ? kVariables : kPersistentBuffers], bytes,
        (bytes + kAlignment - 1) & -kAlignment, 1);
  }
}

// The owner is shared by the model's interpreters, so one's part is the average.
void AddKernelState(KindUsage& kind, const Graph& graph, const NodeState& node) {
  const OwnerRecord& init = g_recorder.storage.owner(node.OwnerOf(Phase::kInit));
  if (init.kind != OwnerKind::kOp || init.heap_account == 0) return;
  const Counters& counters = g_recorder.storage.account(init.heap_account).counters;
  const int interpreters = std::max(1, Load(graph.interpreter->model->live_interpreters));
  const int64_t bytes = Load(counters.live_bytes) / interpreters;
  Add(kind, bytes, bytes,
      static_cast<int64_t>(Load(counters.allocations) - Load(counters.frees)) / interpreters);
}

}  // namespace

std::array<KindUsage, kAllocationKindCount> MeasureMicroKinds(const Graph& graph) {
  std::array<KindUsage, kAllocationKindCount> kinds{};
  const std::span<const abi::Tensor> tensors = graph.reader.Tensors();
  AddBlock(kinds[kEvalTensors], tensors.data(), tensors.size_bytes(), tensors.size());
  for (const abi::Tensor& tensor : tensors) AddTensor(kinds, tensor);

  const size_t node_count = graph.reader.NodeCount();
  AddBlock(kinds[kNodes], &graph.reader.NodeAt(0), node_count * graph.runtime->layout.node_bytes,
           node_count);
  for (size_t index = 0; index < node_count; ++index) {
    const abi::Node& node = graph.reader.NodeAt(index);
    for (const auto* array : {node.inputs, node.outputs, node.intermediates, node.temporaries}) {
      AddArray(kinds[kNodes], array, 0);
    }
    AddBlock(kinds[kOpData], node.builtin_data, g_recorder.blocks.Peek(node.builtin_data).bytes, 1);
    if (index < graph.nodes.size()) AddKernelState(kinds[kOpData], graph, graph.nodes[index]);
  }
  return kinds;
}

}  // namespace tfmon
