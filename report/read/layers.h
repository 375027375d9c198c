// Reads the layers, the plans and the named holdings.
#pragma once

#include "report/model/report.h"
#include "report/read/snapshot.h"

namespace tfmon::report {

// The report must have its owners.
void ReadLayers(Snapshot& snapshot, Report& report);

}  // namespace tfmon::report
