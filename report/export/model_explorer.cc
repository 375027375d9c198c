// Node data for Model Explorer, which colours each op of a model's graph by its memory.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <ostream>

#include "buffer/record/catalog.h"
#include "report/export/exports.h"
#include "report/export/wording.h"
#include "report/strings/escape.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

struct Node {
  int64_t bytes = 0;  // The peaks of its phases and of its dynamic tensors, added up.
  bool was_invoked = false;
  const Owner* delegate = nullptr;  // Set for a delegate's node.
};

struct Graph {
  std::string name;
  std::map<int, Node> nodes;
  std::vector<const LayerInfo*> delegated;
  std::multimap<std::string, int> makers;  // Each tensor's op, by name. See NamedTensor.
};

int ChooseModel(const Report& report, std::optional<int> wanted, Caveats& caveats) {
  std::map<int, int64_t> allocated;
  for (const Owner& owner : report.owners) {
    // A delegate that took no node has an owner, but no calls.
    if (!owner.IsOp() || owner.calls == 0) continue;
    allocated[owner.model] += owner.heap.allocated_bytes + owner.tensors.allocated_bytes;
  }
  if (allocated.empty()) throw ExportError("the capture has no ops to colour; its report says why");
  std::vector<std::string> labels;
  labels.reserve(allocated.size());
  for (const auto& [model, bytes] : allocated) labels.push_back(ModelLabel(report, model));
  const std::string choices = Join(labels, ", ");
  if (wanted) {
    if (allocated.contains(*wanted)) return *wanted;
    throw ExportError(fmt::format("there is no model {}; the capture has {}", *wanted, choices));
  }
  const int largest =
      std::max_element(allocated.begin(), allocated.end(), [](const auto& left, const auto& right) {
        return left.second < right.second;
      })->first;
  if (allocated.size() > 1) {
    caveats.push_back(
        fmt::format("This is model {}. With --model, choose from {}.", largest, choices));
  }
  return largest;
}

std::map<int, Graph> GraphsOf(const Report& report, int model) {
  std::map<int, Graph> graphs;
  for (const Owner& owner : report.owners) {
    if (owner.model != model) continue;
    if (owner.kind == OwnerKind::kSubgraph) graphs[owner.subgraph].name = owner.name;
    if (!owner.IsOp()) continue;
    Node& node = graphs[owner.subgraph].nodes[owner.node];
    node.bytes += owner.heap.peak_bytes;
    node.was_invoked |= owner.phase == Phase::kInvoke && owner.calls > 0;
    if (owner.kind == OwnerKind::kDelegate) node.delegate = &owner;
  }
  for (const DynamicTensor& tensor : report.tensors) {
    const Owner& owner = report.owners[tensor.owner];
    if (owner.model == model && owner.IsOp()) {
      graphs[owner.subgraph].nodes[owner.node].bytes += tensor.figures.peak_bytes;
    }
  }
  for (const LayerInfo& layer : report.layers) {
    if (layer.model == model && layer.IsInsideDelegate())
      graphs[layer.subgraph].delegated.push_back(&layer);
  }
  for (const NamedTensor& tensor : report.named_tensors) {
    if (const Owner& subgraph = report.owners[tensor.owner]; subgraph.model == model)
      graphs[subgraph.subgraph].makers.emplace(tensor.name, tensor.node);
  }
  return graphs;
}

std::string GraphId(int index, const Graph& graph) {
  if (!graph.name.empty()) return graph.name;
  return index == 0 ? "main" : fmt::format("subgraph_{}", index);
}

// A delegate's node is not in the model's file, where its index would name an input or a constant.
// Where its layers are unknown, the ops that it replaced get a text in place of a figure.
std::map<int, nlohmann::json> ResultsOf(const Graph& graph) {
  std::map<int, nlohmann::json> results;
  for (const auto& [index, node] : graph.nodes) {
    if (node.delegate == nullptr) {
      results[index] = {{"value", node.bytes}};
      continue;
    }
    const std::string text =
        fmt::format("in {} {}: {} bytes for {} ops", ForTerminal(node.delegate->name), index,
                    node.bytes, node.delegate->replaced_nodes.size());
    for (const int replaced : node.delegate->replaced_nodes) {
      // Another interpreter of the model may have run the op itself.
      const auto own = graph.nodes.find(replaced);
      if (own != graph.nodes.end() && own->second.was_invoked) continue;
      results[replaced] = {{"value", text}, {"bgColor", "#c6dbef"}};
    }
  }
  for (const LayerInfo* layer : graph.delegated) {
    for (const int node : layer->nodes) {
      results[node] = {
          {"value", fmt::format("fused into {} {}", ForTerminal(layer->name), layer->node)},
          {"bgColor", "#c6dbef"}};
    }
  }
  for (const LayerInfo* layer : graph.delegated)
    results[layer->node] = {{"value", layer->OwnBytes()}};
  return results;
}

// Model Explorer takes a key for a tensor's name first, and only then for an op's index. An op
// whose index is a name therefore goes by that of an output, if the file can spell it and no other
// has it.
nlohmann::json KeyedResultsOf(const Graph& graph, std::vector<std::string>& left_out) {
  std::map<int, std::string> outputs;
  for (const auto& [name, node] : graph.makers) {
    if (!name.empty() && name.size() < Catalog::kMaxNameBytes && ForTerminal(name) == name &&
        graph.makers.count(name) == 1) {
      outputs.try_emplace(node, name);
    }
  }
  nlohmann::json keyed = nlohmann::json::object();
  for (const auto& [node, result] : ResultsOf(graph)) {
    if (const std::string id = std::to_string(node); !graph.makers.contains(id)) {
      keyed[id] = result;
    } else if (outputs.contains(node)) {
      keyed[outputs[node]] = result;
    } else {
      left_out.push_back(id);
    }
  }
  return keyed;
}

}  // namespace

Caveats ExportModelExplorer(const OpenCapture& capture, std::ostream& out,
                            const ExportOptions& options) {
  const Report& report = capture.report;
  Caveats caveats = FigureCaveats(report);
  const int model = ChooseModel(report, options.model, caveats);
  nlohmann::json data = nlohmann::json::object();
  std::map<std::string, int> uses;
  const std::map<int, Graph> graphs = GraphsOf(report, model);
  for (const auto& [index, graph] : graphs) ++uses[GraphId(index, graph)];
  for (const auto& [index, graph] : graphs) {
    // Model Explorer would show one subgraph's figures on all of that name.
    if (uses[GraphId(index, graph)] > 1) {
      caveats.push_back(fmt::format("Subgraph {} is left out: another has the same name.", index));
      continue;
    }
    std::vector<std::string> left_out;
    data[GraphId(index, graph)] = {
        {"name", "tfmon peak bytes" + (report.label.empty() ? "" : " of " + ProcessLabel(report))},
        {"results", KeyedResultsOf(graph, left_out)},
        {"gradient",
         {{{"stop", 0}, {"bgColor", "#ffffff"}}, {{"stop", 1}, {"bgColor", "#e34a33"}}}}};
    if (left_out.empty()) continue;
    caveats.push_back(fmt::format(
        "Subgraph {} lacks the figures of ops {}: tensors are named by those numbers, and the ops' "
        "outputs have no plain name of their own.",
        index, Join(left_out, ", ")));
  }
  const auto is_whole = [](const auto& entry) {
    const Graph& graph = entry.second;
    return graph.delegated.empty() &&
           std::any_of(graph.nodes.begin(), graph.nodes.end(), [](const auto& node) {
             return node.second.delegate != nullptr &&
                    !node.second.delegate->replaced_nodes.empty();
           });
  };
  if (std::any_of(graphs.begin(), graphs.end(), is_whole)) {
    caveats.emplace_back(
        "Ops that a delegate replaced are blue, and share its figure. To see each op's own, run "
        "without the delegate.");
  }
  // Model Explorer too replaces the invalid UTF-8 in a graph's id.
  out << data.dump(1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace) << '\n';
  return caveats;
}

}  // namespace tfmon::report
