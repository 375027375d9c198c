// The findings leak_per_invoke and leak_per_interpreter.
#pragma once

#include "report/read/snapshot.h"
#include "report/report.h"

namespace tfmon::report {

void FindLeaks(const Snapshot& snapshot, Report& report);

}  // namespace tfmon::report
