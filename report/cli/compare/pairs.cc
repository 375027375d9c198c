#include "report/cli/compare/pairs.h"

#include <map>
#include <tuple>

#include "report/render/rows/table.h"
#include "report/render/tables/catalog.h"
#include "report/render/tables/owners.h"

// Matches the models of two runs, and then their owners.
namespace tfmon::cli {

using report::Owner;
using report::Report;

std::vector<int> MatchModels(const Report& before, const Report& after) {
  std::vector<int> matches(before.models.size(), -1);
  std::vector<bool> is_taken(after.models.size());
  std::multimap<uint64_t, int> by_fingerprint;
  for (int now = 0; now < std::ssize(after.models); ++now) {
    if (after.models[now].fingerprint != 0)
      by_fingerprint.emplace(after.models[now].fingerprint, now);
  }
  for (size_t old = 0; old < matches.size(); ++old) {
    const auto same = by_fingerprint.lower_bound(before.models[old].fingerprint);
    if (same == by_fingerprint.end() || same->first != before.models[old].fingerprint) continue;
    matches[old] = same->second;
    is_taken[same->second] = true;
    by_fingerprint.erase(same);
  }
  int next = 0;
  for (int& match : matches) {
    if (match >= 0) continue;
    while (next < std::ssize(is_taken) && is_taken[next]) ++next;
    match = next++;
  }
  return matches;
}

std::vector<OwnerPair> PairOwners(Report before, const Report& after, const report::Query& query) {
  const std::vector<int> models = MatchModels(before, after);
  for (Owner& owner : before.owners) {
    if (owner.model >= 0) owner.model = models[owner.model];
  }
  const bool takes_all = query.grouping == report::Grouping::kNone && !query.HasFilter();

  std::vector<OwnerPair> pairs;
  std::map<std::tuple<int, int, int, Phase, OwnerKind, std::string>, size_t> places;
  const auto add = [&](const Owner& owner, bool is_after) {
    // One route may know that a node is a delegate's, or a subgraph's name, and the other not.
    const OwnerKind kind = owner.IsOp() ? OwnerKind::kOp : owner.kind;
    const auto [place, is_new] =
        places.try_emplace({owner.model, owner.subgraph, owner.node, owner.phase, kind,
                            kind == OwnerKind::kSubgraph ? "" : owner.name},
                           pairs.size());
    OwnerPair& pair = is_new ? pairs.emplace_back() : pairs[place->second];
    (is_after ? pair.after : pair.before) = owner;
    (is_after ? pair.is_in_after : pair.is_in_before) = true;
  };
  for (const bool is_after : {true, false}) {
    const Report& report = is_after ? after : before;
    const report::OpRows ops(report, query.OfAnySize());
    for (const Owner* op : ops.rows()) add(*op, is_after);
    for (const Owner& owner : report.owners) {
      if (takes_all && !owner.IsOp()) add(owner, is_after);
    }
  }
  return pairs;
}

// A converter adds nodes and renames tensors when it quantises, but keeps the ops in their order.
// So layers of one type are paired by their outputs' names, and the rest in order if they are as
// many on both sides.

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
