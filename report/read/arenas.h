// Fills Report::arenas and Report::micro.
#pragma once

#include "report/read/snapshot.h"
#include "report/report.h"

namespace tfmon::report {

void ReadArenas(Snapshot& snapshot, Report& report);

}  // namespace tfmon::report
