// Says what is wrong in a report. A false alarm is as bad as a miss, so each kind has a least size.
#pragma once

#include <vector>

#include "report/model/report.h"

namespace tfmon::report {

// By kind, most serious first, and then by size. The rest of the report must be complete, with its
// leaks, which are not among these.
std::vector<Finding> FindingsOf(const Report& report);

// One of those kinds, which has a file of its own. It leaves Finding::kind unset.
std::vector<Finding> FindSteadyAllocation(const Report& report);

// The bytes that a finding has cost this run.
double CostOf(const Finding& finding);

}  // namespace tfmon::report
