// Reads the histories into courses, with each growing account's site and the process's limits.
#pragma once

#include "report/model/report.h"
#include "report/read/snapshot.h"

namespace tfmon::report {

// After the owners and the events, and before the notes: it can find damage.
void ReadCourses(Snapshot& snapshot, Report& report);

}  // namespace tfmon::report
