// Turns a leak's rate into bytes an hour, and into the time that is left before a limit.
#pragma once

#include <optional>
#include <vector>

#include "report/analysis/leaks/trend.h"
#include "report/model/report.h"

namespace tfmon::report::leaks {

// The factor by which the allocator's padding enlarges the average block of a trend.
double PaddedShareOf(const Facts& facts, const Trend& trend);
// Gives 0 if the run does not tell.
double CyclesInASecond(const AxisSeries& axis);

// Sets each leak's pace from its rates by the clock, and adds that to its evidence. Address space
// that is never touched fills no memory, so the leaks' pace is capped by the footprint's.
void AddPace(const Facts& facts, std::vector<Finding>& findings);

}  // namespace tfmon::report::leaks
