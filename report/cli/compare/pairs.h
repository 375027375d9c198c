// Pairs the models, owners and layers of two runs, which may have one network in two quantisations.
#pragma once

#include <optional>
#include <vector>

#include "report/model/report.h"
#include "report/render/rows/table.h"

namespace tfmon::cli {

// In a run that lacks the owner, its figures are zero.
struct OwnerPair {
  report::Owner before;
  report::Owner after;
  bool is_in_before = false;
  bool is_in_after = false;

  const report::Owner& owner() const { return is_in_after ? after : before; }
};

// For each model of `before`, its number in `after`: by fingerprint, and else in order. One with no
// counterpart gets a number beyond those of `after`.
std::vector<int> MatchModels(const report::Report& before, const report::Report& after);

// The ops that the query selects and, unless it filters or groups, the other owners too. Models
// have the numbers that MatchModels gives.
std::vector<OwnerPair> PairOwners(report::Report before, const report::Report& after,
                                  const report::Query& query);

struct LayerPair {
  std::optional<report::LayerInfo> before;
  std::optional<report::LayerInfo> after;

  const report::LayerInfo& layer() const { return after ? *after : before.value(); }
};

// The pairs of which the query's filters select a side. Models have the numbers of MatchModels.
std::vector<LayerPair> PairLayers(const report::Report& before, const report::Report& after,
                                  const report::Query& query);

}  // namespace tfmon::cli
