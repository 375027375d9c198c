#include "hooks/model/layers.h"

#include <algorithm>
#include <string_view>

#include "hooks/graph/graph_registry.h"
#include "hooks/graph/stored_weights.h"
#include "hooks/graph/tensor_names.h"
#include "hooks/model/arena_plan.h"
#include "hooks/xnnpack/delegate_calls.h"
#include "hooks/xnnpack/delegated_layers.h"

namespace tfmon {
namespace {

// More than the work takes for each tensor and node.
constexpr size_t kWorkingBytes = 512;

BlobId InternIndices(std::span<const int> indices) {
  return g_recorder.catalog.Intern(
      {reinterpret_cast<const char*>(indices.data()), indices.size_bytes()});
}

int FirstOutputOf(const abi::Node& node) {
  return abi::Items(node.outputs).empty() ? -1 : abi::Items(node.outputs)[0];
}

Layer LayerOf(Graph& graph, int node, std::span<const int> nodes, int output) {
  Layer layer{.weights_bytes = StoredBytesOf(graph, nodes),
              .node = node,
              .delegate_node = -1,
              .name = graph.nodes[node].name,
              .output = NameOfTensor(graph, output),
              .nodes = nodes.size() > 1 ? InternIndices(nodes) : 0};
  const std::span<const int> inputs = abi::Items(graph.reader.NodeAt(node).inputs);
  if (!abi::HasKernel(graph.nodes[node].builtin_code) || inputs.size() < 2) return layer;
  if (const abi::Tensor* kernel = StoredFormOf(graph, inputs[1])) {
    layer.kernel_bytes = static_cast<int64_t>(kernel->bytes);
    layer.kernel_type = kernel->type;
    layer.is_kernel_sparse = kernel->sparsity != nullptr ? 1 : 0;
    layer.is_kernel_unpacked = UnpackerOf(graph, inputs[1]) >= 0 ? 1 : 0;
  }
  return layer;
}

// What a kernel makes from weights, once, and keeps in the persistent arena.
int64_t PersistentCopiesOf(Graph& graph, const abi::Node& node) {
  const std::span<const int> inputs = abi::Items(node.inputs);
  if (std::none_of(inputs.begin(), inputs.end(),
                   [&](int input) { return StoredFormOf(graph, input) != nullptr; })) {
    return 0;
  }
  return PersistentBytesOf(graph, node);
}

Layer WholeDelegate(Graph& graph, int index, Unread unread) {
  const OwnerRecord& init = g_recorder.storage.owner(graph.nodes[index].OwnerOf(Phase::kInit));
  const std::string_view replaced = g_recorder.storage.Blob(init.replaced_nodes);
  std::vector<int> nodes(replaced.size() / sizeof(int));
  replaced.copy(reinterpret_cast<char*>(nodes.data()), nodes.size() * sizeof(int));
  nodes.push_back(index);
  Layer layer = LayerOf(graph, index, nodes, FirstOutputOf(graph.reader.NodeAt(index)));
  layer.packed_bytes = layer.copy_bytes = kUnknown;
  layer.indirection_bytes = layer.operator_bytes = kUnknown;
  layer.delegate_node = index;
  layer.unread = unread;
  return layer;
}

void AddDelegated(Graph& graph, int index, std::vector<Layer>& layers, BlockPlan& workspace) {
  const auto found = graph.partitions.find(index);
  if (found == graph.partitions.end() || graph.has_missed_calls) {
    const bool is_xnnpack = IsXnnpack(graph.nodes[index].name);
    layers.push_back(
        WholeDelegate(graph, index, is_xnnpack ? Unread::kBlocksUnseen : Unread::kOtherDelegate));
    return;
  }
  const Partition& partition = found->second;
  if (partition.unread != Unread::kNone)
    return layers.push_back(WholeDelegate(graph, index, partition.unread));
  for (const DelegatedLayer& delegated : partition.layers) {
    Layer layer = LayerOf(graph, delegated.node, delegated.nodes, delegated.output);
    layer.packed_bytes = delegated.packed_bytes;
    layer.copy_bytes = delegated.copy_bytes;
    layer.indirection_bytes = delegated.indirection_bytes;
    layer.operator_bytes = delegated.operator_bytes;
    layer.delegate_node = index;
    layers.push_back(layer);
  }
  // The partitions take turns in one block.
  const BlockPlan& own = partition.workspace;
  for (Placement placed : own.placements) {
    placed.first_step += static_cast<int>(workspace.steps.size());
    placed.last_step += static_cast<int>(workspace.steps.size());
    workspace.placements.push_back(placed);
  }
  workspace.steps.insert(workspace.steps.end(), own.steps.begin(), own.steps.end());
  workspace.block_bytes = std::max(workspace.block_bytes, own.block_bytes);
}

// A block does not shrink with its input, so the plan that set its size stays.
void WritePlan(Graph& graph, Description& description, ListingKind kind, const BlockPlan& plan) {
  const std::pair size(plan.block_bytes, plan.ExtentBytes());
  auto& largest = description.plan_sizes[static_cast<size_t>(kind)];
  if (size < largest) return;
  largest = size;
  std::vector<PlacedTensor> items;
  for (const Placement& placed : plan.placements) {
    if (plan.block_bytes == 0) break;
    items.push_back({placed.offset, placed.bytes, placed.first_step, placed.last_step, placed.node,
                     NameOfTensor(graph, placed.tensor), placed.is_scratch ? 1U : 0U});
  }
  description.writers[static_cast<size_t>(kind)].Write<Table::kPlaced>(
      g_recorder.storage, graph.owner_id, kind, items,
      {.block_bytes = plan.block_bytes,
       .steps = items.empty() ? 0 : InternIndices(plan.steps),
       .is_preserved = plan.is_preserved ? 1U : 0U});
}

// Model Explorer takes an op's index for the tensor of that name, so its export must know them all.
void WriteTensorNames(Graph& graph) {
  const auto count = static_cast<int>(graph.reader.Tensors().size());
  std::vector<TensorName> names(count);
  for (int index = 0; index < count; ++index) names[index] = {-1, NameOfTensor(graph, index)};
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    if (graph.nodes[node].builtin_code == abi::kDelegate) continue;
    for (const int output : abi::Items(graph.reader.NodeAt(node).outputs)) {
      if (output >= 0 && output < count) names[output].node = node;
    }
  }
  const BlobId blob = g_recorder.catalog.Intern(
      {reinterpret_cast<const char*>(names.data()), names.size() * sizeof(TensorName)});
  if (Fact* fact = g_recorder.catalog.FindFact(FactKey::kTensorNames, graph.owner_id))
    fact->value.Set(blob);
}

void Write(Graph& graph, Description& description) {
  const std::span<const int> steps = graph.reader.Plan();
  if (!std::equal(steps.begin(), steps.end(), description.steps.begin(), description.steps.end())) {
    description.steps = {steps.begin(), steps.end()};
    description.plan_sizes = {};
    if (description.has_numbered_tensor) WriteTensorNames(graph);
  }
  std::vector<Layer> layers;
  BlockPlan workspace;
  for (const int& index : steps) {
    if (static_cast<size_t>(index) >= graph.nodes.size()) continue;
    if (graph.nodes[index].builtin_code == abi::kDelegate) {
      AddDelegated(graph, index, layers, workspace);
      continue;
    }
    const abi::Node& node = graph.reader.NodeAt(index);
    layers.push_back(LayerOf(graph, index, {&index, 1}, FirstOutputOf(node)));
    layers.back().copy_bytes = PersistentCopiesOf(graph, node);
  }
  description.writers[0].Write<Table::kLayers>(g_recorder.storage, graph.owner_id,
                                               ListingKind::kLayers, layers);
  WritePlan(graph, description, ListingKind::kWorkspace, workspace);
  WritePlan(graph, description, ListingKind::kArena, ReadArenaPlan(graph));
  WritePlan(graph, description, ListingKind::kPersistent, ReadPersistentPlan(graph));
}

// Names are kept only if each is that of one of the partition's own blocks. A loop's body is read
// after each prepare, so only the latest few readings are kept.
void KeepNames(Description& description, size_t node, const Partition& partition) {
  const size_t most_kept = 4 * description.input_bytes.size() + 4;
  BlockNames kept{.node = node, .logged_bytes = partition.blocks.bytes()};
  for (const auto& [range, detail] : partition.named) {
    if (range.size() == 0) continue;
    const LoggedBlock* block = partition.blocks.Find(range.begin);
    if (block == nullptr ||
        !kept.names.insert({BlockNames::KeyOf(*block), {block->bytes, range.size(), detail}})
             .second)
      return;
  }
  std::vector<BlockNames>& all = description.block_names;
  if (all.size() >= most_kept) all.erase(all.begin());
  all.push_back(std::move(kept));
}

// False if no reading has been of the same blocks.
bool CopyNames(const Description& description, size_t node, Partition& partition) {
  for (const BlockNames& kept : description.block_names) {
    if (partition.is_named) break;
    if (kept.node != node || kept.logged_bytes != partition.blocks.bytes()) continue;
    partition.named.clear();
    partition.blocks.ForEach([&](const LoggedBlock& block) {
      const auto* found = kept.names.find(BlockNames::KeyOf(block));
      if (found == kept.names.end() || found->second.block_bytes != block.bytes) return;
      partition.named.push_back(
          {{block.address, block.address + found->second.named_bytes}, found->second.detail});
    });
    partition.is_named = partition.named.size() == kept.names.size();
  }
  return partition.is_named;
}

// A partition cannot be read after a prepare that was not logged. Its next one will be.
bool PutOffForWholeLogs(Graph& graph) {
  for (auto& [node, partition] : graph.partitions) {
    if (partition.is_read || !partition.has_skipped_prepare) continue;
    partition.logged_input_bytes = -1;
    graph.is_described = false;
    graph.arena_grew = true;
  }
  return !graph.is_described;
}

}  // namespace

void DescribeLayers(Graph& graph) {
  g_graphs.mutex().CheckHeld();
  graph.is_described = true;
  if (graph.runtime->access != Access::kWrapped || graph.owner->kind != OwnerKind::kSubgraph ||
      graph.interpreter->model->is_shared || graph.HasUnsettledNodes() ||
      !HasRoomFor(kWorkingBytes * (graph.reader.Tensors().size() + graph.nodes.size()))) {
    return;
  }
  int64_t bytes = graph.head.bytes + graph.tail.bytes;
  for (const auto& [node, partition] : graph.partitions) bytes += partition.blocks.bytes();
  Description& description = graph.interpreter->model->descriptions[graph.index];
  const bool is_authors =
      description.author == &graph && description.generation == graph.generation;
  if (is_authors && graph.has_missed_calls && description.has_run) return;
  const bool is_wanted = is_authors || bytes > description.bytes;
  if (is_wanted && PutOffForWholeLogs(graph)) return;
  // A further interpreter's partitions are read only for the breakdown.
  for (auto& [node, partition] : graph.partitions) {
    if (partition.is_read) continue;
    const bool is_large = partition.blocks.bytes() >= kLeastBytesToName;
    if (!is_wanted && (!is_large || CopyNames(description, node, partition))) continue;
    ReadPartition(graph, node, partition);
    if (is_large) KeepNames(description, node, partition);
  }
  if (!is_wanted) return;
  if (!is_authors) description.plan_sizes = {};
  description.author = &graph;
  description.generation = graph.generation;
  description.bytes = bytes;
  description.has_run = graph.invokes != 0;
  for (auto& [node, partition] : graph.partitions)
    description.input_bytes[node] = partition.described_input_bytes = partition.logged_input_bytes;
  Write(graph, description);
}

}  // namespace tfmon
