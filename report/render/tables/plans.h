// The words for a plan, which the log and the page share.
#pragma once

#include "report/render/rows/table.h"

namespace tfmon::report::tables::plans {

// "persistent arena of Subgraph0".
std::string TitleOf(const Report& report, const PlanInfo& plan);
// One sentence, whose figures add up to the block.
std::string Explanation(const Report& report, const PlanInfo& plan, const Style& style);

// Null if the fullest step is no layer of the model.
const LayerInfo* FullestLayerOf(const Report& report, const PlanInfo& plan);

}  // namespace tfmon::report::tables::plans
