// Copies the names of the Python frames in a report's stacks.
#pragma once

#include "report/model/report.h"
#include "report/read/snapshot.h"

namespace tfmon::report {

// Once the call sites and findings are there.
void ReadPythonFunctions(Snapshot& snapshot, Report& report);
// Does nothing for a return address.
void ReadPythonFunction(Snapshot& snapshot, uint64_t entry, Report& report);

}  // namespace tfmon::report
