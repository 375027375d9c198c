// The finding steady_state_allocation.
#pragma once

#include "report/read/snapshot.h"
#include "report/report.h"

namespace tfmon::report {

void FindSteadyAllocation(const Snapshot& snapshot, Report& report);

}  // namespace tfmon::report
