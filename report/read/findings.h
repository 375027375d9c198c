// Says what is wrong. A false alarm is as bad as a miss, so each kind has a floor.
#pragma once

#include "report/read/snapshot.h"
#include "report/report.h"

namespace tfmon::report {

// The rest of the report must be complete.
void AddFindings(const Snapshot& snapshot, Report& report);

}  // namespace tfmon::report
