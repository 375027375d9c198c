#include "report/cli/owner_pairs.h"

#include <map>
#include <tuple>

#include "report/text/op_rows.h"

namespace tfmon::cli {

using report::Owner;
using report::Report;

std::vector<int> MatchModels(const Report& before, const Report& after) {
  std::vector<int> matches(before.models.size(), -1);
  std::vector<bool> is_taken(after.models.size());
  for (const bool needs_fingerprint : {true, false}) {
    for (size_t old = 0; old < matches.size(); ++old) {
      const uint64_t fingerprint = before.models[old].fingerprint;
      for (size_t now = 0; now < is_taken.size() && matches[old] < 0; ++now) {
        const bool is_same = fingerprint != 0 && fingerprint == after.models[now].fingerprint;
        if (is_taken[now] || (needs_fingerprint && !is_same)) continue;
        matches[old] = static_cast<int>(now);
        is_taken[now] = true;
      }
    }
  }
  auto next = static_cast<int>(after.models.size());
  for (int& match : matches) {
    if (match < 0) match = next++;
  }
  return matches;
}

std::vector<OwnerPair> PairOwners(Report before, const Report& after,
                                  const report::OpQuery& query) {
  const std::vector<int> models = MatchModels(before, after);
  for (Owner& owner : before.owners) {
    if (owner.model >= 0) owner.model = models[owner.model];
  }
  // A size must not remove one side of a pair.
  report::OpQuery selection = query;
  selection.min_bytes = 0;
  const bool takes_all = query.grouping == report::Grouping::kNone && !query.HasFilter();

  std::vector<OwnerPair> pairs;
  std::map<std::tuple<int, int, int, Phase, RowKind, std::string>, size_t> places;
  const auto add = [&](const Owner& owner, bool is_after) {
    // One route may know that a node is a delegate's, or a subgraph's name, and the other not.
    const RowKind kind = owner.IsOp() ? RowKind::kOp : owner.kind;
    const auto [place, is_new] =
        places.try_emplace({owner.model, owner.subgraph, owner.node, owner.phase, kind,
                            kind == RowKind::kSubgraph ? "" : owner.name},
                           pairs.size());
    OwnerPair& pair = is_new ? pairs.emplace_back() : pairs[place->second];
    (is_after ? pair.after : pair.before) = owner;
    (is_after ? pair.is_in_after : pair.is_in_before) = true;
  };
  for (const bool is_after : {true, false}) {
    const Report& report = is_after ? after : before;
    const report::OpRows ops(report, selection);
    for (const Owner* op : ops.rows()) add(*op, is_after);
    for (const Owner& owner : report.owners) {
      if (takes_all && !owner.IsOp()) add(owner, is_after);
    }
  }
  return pairs;
}

}  // namespace tfmon::cli
