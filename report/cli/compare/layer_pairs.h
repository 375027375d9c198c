// Pairs the layers of two runs, whose models may be one network in two quantisations.
#pragma once

#include <optional>
#include <vector>

#include "report/model/report.h"
#include "report/render/rows/table.h"

namespace tfmon::cli {

struct LayerPair {
  std::optional<report::LayerInfo> before;
  std::optional<report::LayerInfo> after;

  const report::LayerInfo& layer() const { return after ? *after : before.value(); }
};

// The pairs of which the query's filters select a side. Models have the numbers of MatchModels.
std::vector<LayerPair> PairLayers(const report::Report& before, const report::Report& after,
                                  const report::Query& query);

}  // namespace tfmon::cli
