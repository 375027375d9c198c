// Says whether a run leaks: found, none or unknown.
#pragma once

#include "report/model/report.h"

namespace tfmon::report {

// Sets the report's verdict, and adds the findings and notes that come from growth. The rest of the
// report must be complete.
void JudgeLeaks(Report& report);

}  // namespace tfmon::report
