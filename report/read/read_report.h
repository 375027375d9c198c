// From a capture's tables to its Report.
#pragma once

#include "report/read/snapshot.h"
#include "report/report.h"

namespace tfmon::report {

Report ReadReport(Snapshot& snapshot, bool is_running);

}  // namespace tfmon::report
