// A converter adds nodes and renames tensors when it quantises, but keeps the ops in their order.
// So layers of one type are paired by their outputs' names, and the rest in order if they are as
// many on both sides.
#include "report/cli/compare/layer_pairs.h"

#include <map>
#include <tuple>

#include "report/cli/compare/owner_pairs.h"
#include "report/render/rows/table.h"
#include "report/render/tables/catalog.h"

namespace tfmon::cli {
namespace {

using report::LayerInfo;
using report::Report;

struct Candidate {
  LayerInfo layer;
  bool is_selected = false;
};

struct OfOneType {
  std::vector<Candidate> before;
  std::vector<Candidate> after;
};

std::vector<Candidate> CandidatesOf(const Report& run, const report::Query& query) {
  std::vector<Candidate> candidates;
  candidates.reserve(run.layers.size());
  for (const LayerInfo& layer : run.layers) candidates.push_back({layer});
  const report::ViewOptions options;
  report::DataTable table = Pick(report::AllTables(), {"layers"}).at(0)->make({run, options});
  Filter(query, table);
  for (const size_t item : table.items) candidates[item].is_selected = true;
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const auto& a, const auto& b) { return a.layer.node < b.layer.node; });
  return candidates;
}

void AddPair(const Candidate* before, const Candidate* after, std::vector<LayerPair>& pairs) {
  const auto layer_of = [](const Candidate* one) {
    return one != nullptr ? std::optional(one->layer) : std::nullopt;
  };
  if ((before != nullptr && before->is_selected) || (after != nullptr && after->is_selected))
    pairs.push_back({layer_of(before), layer_of(after)});
}

void Pair(const OfOneType& layers, std::vector<LayerPair>& pairs) {
  std::multimap<std::string_view, size_t> by_output;
  for (size_t index = 0; index < layers.before.size(); ++index)
    by_output.emplace(layers.before[index].layer.output, index);
  std::vector<bool> is_paired(layers.before.size());
  std::vector<const Candidate*> later;
  for (const Candidate& after : layers.after) {
    const auto same = by_output.lower_bound(after.layer.output);
    if (same == by_output.end() || same->first != after.layer.output) {
      later.push_back(&after);
      continue;
    }
    is_paired[same->second] = true;
    AddPair(&layers.before[same->second], &after, pairs);
    by_output.erase(same);
  }
  const bool are_as_many = by_output.size() == later.size();
  size_t next = 0;
  for (size_t index = 0; index < layers.before.size(); ++index) {
    if (!is_paired[index])
      AddPair(&layers.before[index], are_as_many ? later[next++] : nullptr, pairs);
  }
  for (; next < later.size(); ++next) AddPair(nullptr, later[next], pairs);
}

}  // namespace

std::vector<LayerPair> PairLayers(const Report& before, const Report& after,
                                  const report::Query& query) {
  const std::vector<int> models = MatchModels(before, after);
  Report renumbered{{.owners = {{}, {}}, .layers = before.layers}};
  for (LayerInfo& layer : renumbered.layers) {
    if (layer.model >= 0) layer.model = models[layer.model];
  }
  std::map<std::tuple<int, int, std::string>, OfOneType> types;
  for (const bool is_after : {false, true}) {
    for (Candidate& one : CandidatesOf(is_after ? after : renumbered, query)) {
      OfOneType& type = types[{one.layer.model, one.layer.subgraph, one.layer.name}];
      (is_after ? type.after : type.before).push_back(std::move(one));
    }
  }
  std::vector<LayerPair> pairs;
  for (const auto& [key, layers] : types) Pair(layers, pairs);
  return pairs;
}

}  // namespace tfmon::cli
