// From a capture's tables to its Report.
#pragma once

#include "report/model/report.h"
#include "report/read/snapshot.h"

namespace tfmon::report {

Report ReadReport(Snapshot& snapshot, bool is_running);

}  // namespace tfmon::report
