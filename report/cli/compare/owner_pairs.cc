// Matches the models of two runs, and then their owners.
#include "report/cli/compare/owner_pairs.h"

#include <map>
#include <tuple>

#include "report/render/tables/owners.h"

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

}  // namespace tfmon::cli
