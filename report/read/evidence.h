// Reads the facts that findings and remedies are judged from, so that none of them depends on the
// capture's format.
#pragma once

#include "report/model/report.h"
#include "report/read/snapshot.h"

namespace tfmon::report {

// The report's owners and models must have been read.
void ReadEvidence(Snapshot& snapshot, Report& report);

}  // namespace tfmon::report
