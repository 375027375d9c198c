// Says what is wrong in a report. A false alarm is as bad as a miss, so each kind has a floor.
#pragma once

#include <vector>

#include "report/model/report.h"

namespace tfmon::report {

// By kind, most serious first, and then by size. The rest of the report must be complete, with its
// leaks, which are not among these.
std::vector<Finding> FindingsOf(const Report& report);

}  // namespace tfmon::report
