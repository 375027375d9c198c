// Says what a report lacks, why, and what to do about it.
#pragma once

#include <string_view>

#include "report/model/report.h"
#include "report/read/snapshot.h"

namespace tfmon::report {

std::string_view TextOf(Limitation limitation);

// Also sets the report's flags of trust.
void AddNotes(const Snapshot& snapshot, Report& report);

}  // namespace tfmon::report
