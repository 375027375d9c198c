// Says whether a run leaks: found, none or unknown.
#pragma once

#include "buffer/record/measures.h"
#include "report/model/report.h"

namespace tfmon::report {

// Sets the report's verdict, and its findings to those that come from growth.
void JudgeLeaks(Report& report);

LeakVerdict LeakVerdictOf(const Measure& measure);

}  // namespace tfmon::report
