#include "hooks/xnnpack/delegated_layers.h"

#include <algorithm>
#include <map>
#include <utility>

#include "hooks/graph/stored_weights.h"
#include "hooks/xnnpack/blocks.h"
#include "hooks/xnnpack/tables.h"

namespace tfmon {
namespace {

// Of the nodes that are fused into one step, the highest gives the layer its name.
int RankOf(int32_t builtin_code) {
  if (abi::HasKernel(builtin_code)) return 2;
  switch (builtin_code) {
    case abi::kDequantize:
    case abi::kDensify:
    case abi::kQuantize:
    case abi::kRelu:
    case abi::kReluN1To1:
    case abi::kRelu6:
    case abi::kPad:
    case abi::kReshape:
    case abi::kSqueeze:
    case abi::kExpandDims:
      return 0;
    default:
      return 1;
  }
}

// A step stands for the nodes between what it writes and what other steps write.
class StepNamer {
 public:
  StepNamer(Graph& graph, const Partition& partition, const XnnpackTables& tables)
      : graph_(graph), tables_(tables) {
    for (const int node : partition.replaced_nodes) {
      for (const int output : abi::Items(graph.reader.NodeAt(node).outputs)) makers_[output] = node;
    }
    for (const std::vector<uint32_t>& values : tables.written_by) {
      for (const uint32_t value : values) written_.insert(tables.TensorOf(value));
    }
  }

  // It has no nodes if the step writes none of the model's tensors.
  DelegatedLayer LayerOf(size_t step) {
    DelegatedLayer layer;
    std::vector<int> tensors;
    for (const uint32_t value : tables_.written_by[step]) {
      const int tensor = tables_.TensorOf(value);
      if (tensor >= 0 && UnpackerOf(graph_, tensor) < 0) tensors.push_back(tensor);
    }
    if (!tensors.empty()) layer.output = tensors[0];
    DenseSet<int> covered;
    while (!tensors.empty()) {
      const int node = MakerOf(tensors.back());
      tensors.pop_back();
      if (node < 0 || !covered.insert(node).second) continue;
      if (layer.nodes.empty() || Rank(node) > Rank(layer.node)) layer.node = node;
      layer.nodes.push_back(node);
      for (const int input : abi::Items(graph_.reader.NodeAt(node).inputs)) {
        if (!written_.contains(input) || UnpackerOf(graph_, input) >= 0) tensors.push_back(input);
      }
    }
    return layer;
  }

 private:
  int Rank(size_t node) const {
    return node < graph_.nodes.size() ? RankOf(graph_.nodes[node].builtin_code) : 0;
  }
  // The nodes that unpack weights can be in another partition than their readers.
  int MakerOf(int tensor) {
    const auto found = makers_.find(tensor);
    return found != makers_.end() ? found->second : UnpackerOf(graph_, tensor);
  }

  Graph& graph_;
  const XnnpackTables& tables_;
  DenseMap<int, int> makers_;
  DenseSet<int> written_;
};

// Returns the node of each step, or -1. One node can take several steps.
std::vector<int> NameSteps(Graph& graph, const Partition& partition, const XnnpackTables& tables,
                           std::map<int, DelegatedLayer>& layers) {
  StepNamer namer(graph, partition, tables);
  std::vector<int> nodes(tables.ops.count, -1);
  for (size_t step = tables.ops.count; step-- > 0;) {
    DelegatedLayer layer = namer.LayerOf(step);
    if (layer.nodes.empty()) {
      // XNNPACK added it, as it does to quantise an input. It goes with the step that it feeds.
      for (const uint32_t value : tables.written_by[step]) {
        if (const auto reader = tables.read_by.find(value); reader != tables.read_by.end())
          nodes[step] = nodes[reader->second];
      }
      continue;
    }
    nodes[step] = layer.node;
    const auto [entry, is_new] = layers.try_emplace(layer.node, layer);
    std::vector<int>& covered = entry->second.nodes;
    if (!is_new) covered.insert(covered.end(), layer.nodes.begin(), layer.nodes.end());
    std::sort(covered.begin(), covered.end());
    covered.erase(std::unique(covered.begin(), covered.end()), covered.end());
  }
  return nodes;
}

// Such as ASSIGN_VARIABLE, which writes no tensor.
void AddUncoveredNodes(Graph& graph, const Partition& partition,
                       std::map<int, DelegatedLayer>& layers) {
  DenseSet<int> covered;
  for (const auto& [index, layer] : layers) {
    for (const int node : layer.nodes) covered.insert(node);
  }
  for (const int node : partition.replaced_nodes) {
    const std::span<const int> outputs = abi::Items(graph.reader.NodeAt(node).outputs);
    const int output = outputs.empty() ? -1 : outputs[0];
    if (!covered.contains(node) && UnpackerOf(graph, output) < 0)
      layers[node] = {.node = node, .nodes = {node}, .output = output};
  }
}

// Returns the value that the planner gave each placement's place to.
std::vector<size_t> PlaceValues(const XnnpackTables& tables, BlockPlan& plan) {
  std::vector<size_t> first_values;
  DenseMap<uint32_t, size_t> places;  // The latest placement, by those.
  for (uint32_t value = 0; value < tables.plan.size(); ++value) {
    const Usage& usage = tables.plan[value];
    if (usage.bytes == 0) continue;
    const int tensor = value < tables.values.count ? tables.TensorOf(value) : -1;
    places[value] = plan.placements.size();
    first_values.push_back(value);
    plan.placements.push_back({.tensor = tensor,
                               .node = plan.steps[usage.first_step],
                               .is_scratch = tensor < 0,
                               .first_step = static_cast<int>(usage.first_step),
                               .last_step = static_cast<int>(tables.LastStepOf(usage)),
                               .offset = static_cast<int64_t>(usage.offset),
                               .bytes = static_cast<int64_t>(usage.bytes)});
  }
  for (size_t step = 0; step < tables.written_by.size() && !tables.plan.empty(); ++step) {
    for (const uint32_t value : tables.written_by[step]) {
      const auto place = places.find(tables.plan[value].reused_value);
      if (place == places.end()) continue;
      place->second = plan.HandOver(place->second, tables.TensorOf(value), plan.steps[step],
                                    static_cast<int>(step));
      first_values.resize(plan.placements.size(), place->first);
    }
  }
  return first_values;
}

// A value of XNNPACK's own that shares its place with a tensor, as between an ADD and its RELU,
// takes no more room. It is the layer's output in the making, and not scratch.
void NameValuesInPlace(const std::vector<size_t>& places,
                       const std::map<int, DelegatedLayer>& layers, BlockPlan& plan) {
  DenseSet<size_t> with_tensors;
  for (size_t index = 0; index < places.size(); ++index) {
    if (plan.placements[index].tensor >= 0) with_tensors.insert(places[index]);
  }
  for (size_t index = 0; index < places.size(); ++index) {
    Placement& placed = plan.placements[index];
    const auto layer = layers.find(placed.node);
    if (!placed.is_scratch || !with_tensors.contains(places[index]) || layer == layers.end())
      continue;
    placed.tensor = layer->second.output;
    placed.is_scratch = false;
  }
}

// An op that was fused into another keeps its record, but does nothing. Returns all the steps.
std::vector<int> DropIdleSteps(const XnnpackTables& tables, BlockPlan& plan) {
  std::vector<bool> is_used(plan.steps.size());
  for (const Placement& placed : plan.placements) is_used[placed.first_step] = true;
  std::vector<int> steps;
  std::vector<int> renumbered;
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    if (is_used[step] || !tables.written_by[step].empty()) steps.push_back(plan.steps[step]);
    renumbered.push_back(static_cast<int>(steps.size()) - 1);
  }
  for (Placement& placed : plan.placements) {
    placed.first_step = renumbered[placed.first_step];
    placed.last_step = renumbered[placed.last_step];
  }
  return std::exchange(plan.steps, std::move(steps));
}

bool OnlyUnpacks(Graph& graph, const Partition& partition) {
  return std::all_of(partition.replaced_nodes.begin(), partition.replaced_nodes.end(),
                     [&](int node) {
                       const auto outputs = abi::Items(graph.reader.NodeAt(node).outputs);
                       return !outputs.empty() && UnpackerOf(graph, outputs[0]) >= 0;
                     });
}

}  // namespace

void ReadPartition(Graph& graph, size_t node, Partition& partition) {
  partition.is_read = true;
  partition.layers.clear();
  partition.named.clear();
  partition.workspace = {};
  NameVariables(partition);
  const XnnpackTables tables =
      FindXnnpackTables(graph.reader, graph.reader.NodeAt(node), partition);
  partition.unread = OnlyUnpacks(graph, partition) ? Unread::kNone : tables.unread;
  if (tables.unread != Unread::kNone) return;

  std::map<int, DelegatedLayer> layers;
  BlockPlan& plan = partition.workspace;
  plan.steps = NameSteps(graph, partition, tables, layers);
  plan.block_bytes = static_cast<int64_t>(tables.workspace.size());
  NameValuesInPlace(PlaceValues(tables, plan), layers, plan);
  AddUncoveredNodes(graph, partition, layers);
  GiveBlocksToLayers(graph, tables, partition, layers);
  partition.op_nodes = DropIdleSteps(tables, plan);
  for (auto& [index, layer] : layers) partition.layers.push_back(std::move(layer));
}

}  // namespace tfmon
