// What the text views call an owner, a group of ops and a finding. Nothing here is escaped.
#pragma once

#include <string>

#include "report/report.h"
#include "report/text/options.h"

namespace tfmon::report {

// The label, with the model and subgraph where those are needed to tell ops apart.
std::string PlaceOf(const Report& report, const Owner& owner, Grouping grouping = Grouping::kNone);
// The label of a row of OpRows.
std::string LabelOf(const Owner& owner, Grouping grouping);
// The place of its owner, or "the allocator".
std::string PlaceOf(const Report& report, const Finding& finding);
// "leak_per_invoke: 263 kB per invoke in CONV_2D_3".
std::string HeadlineOf(const Report& report, const Finding& finding);

}  // namespace tfmon::report
