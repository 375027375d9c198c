#include "report/page/plans.h"

#include <map>
#include <tuple>

#include "report/model/names.h"
#include "report/page/tables.h"
#include "report/render/tables/plans.h"

namespace tfmon::report {
namespace {

using Json = nlohmann::json;
using Layers = std::map<std::tuple<int, int, int>, const LayerInfo*>;

constexpr size_t kMostPlans = 64;

// Each is [label, output, weights, packed and copied weights, alive].
Json StepsOf(const PlanInfo& plan, const Owner& subgraph, const Layers& layers) {
  Json steps = Json::array();
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    const int node = plan.steps[step];
    const auto found = layers.find({subgraph.model, subgraph.subgraph, node});
    if (found == layers.end()) {
      const std::string label = node < 0 ? "(no layer)" : "Delegate node " + std::to_string(node);
      steps.push_back({label, "", 0, 0, plan.alive_bytes[step]});
      continue;
    }
    const LayerInfo& layer = *found->second;
    // A layer of several steps has its weights at the last.
    const bool is_last = step + 1 == plan.steps.size() || plan.steps[step + 1] != node;
    steps.push_back({PageText(layer.Label()), PageText(layer.output),
                     is_last ? layer.weights_bytes : 0,
                     is_last ? layer.packed_bytes.value_or(0) + layer.copy_bytes.value_or(0) : 0,
                     plan.alive_bytes[step]});
  }
  return steps;
}

// Each is [name, first step, last step, offset, bytes, is scratch].
Json TensorsOf(const PlanInfo& plan) {
  Json tensors = Json::array();
  for (const PlanTensor& tensor : plan.tensors) {
    if (!tensor.offset) continue;
    tensors.push_back({PageText(NameOrPlaceholder(tensor)), tensor.first_step, tensor.last_step,
                       *tensor.offset, tensor.bytes, tensor.is_scratch ? 1 : 0});
  }
  return tensors;
}

}  // namespace

Json PlansOf(const Report& report) {
  Layers layers;
  for (const LayerInfo& layer : report.layers)
    layers[{layer.model, layer.subgraph, layer.node}] = &layer;
  Json drawn = Json::array();
  for (const PlanInfo& plan :
       std::span(report.plans).first(std::min(report.plans.size(), kMostPlans))) {
    drawn.push_back(
        {{"title", PageText(tables::plans::TitleOf(report, plan))},
         {"explanation", PageText(tables::plans::Explanation(report, plan, {}), 500)},
         {"bytes", plan.bytes},
         {"fullest", plan.kind == ListingKind::kPersistent ? Json() : Json(plan.fullest_step)},
         {"steps", StepsOf(plan, report.owners[plan.owner], layers)},
         {"tensors", TensorsOf(plan)}});
  }
  return {{"drawn", drawn}, {"count", report.plans.size()}};
}

}  // namespace tfmon::report
