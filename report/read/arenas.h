// Fills Report::arenas and Report::micro.
#pragma once

#include "report/model/report.h"
#include "report/read/snapshot.h"

namespace tfmon::report {

void ReadArenas(Snapshot& snapshot, Report& report);

}  // namespace tfmon::report
