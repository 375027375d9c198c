// Reads how the process ended, its highest marks, its surroundings and its relatives.
#pragma once

#include "report/model/report.h"
#include "report/read/snapshot.h"

namespace tfmon::report {

// The report must have its breakdowns, its usage and its other notes.
void ReadProcessFacts(Snapshot& snapshot, Report& report);

}  // namespace tfmon::report
