// Draws a report's conclusions from its facts: the verdict on leaks, findings, remedies and notes.
#pragma once

#include <string_view>

#include "report/model/report.h"

namespace tfmon::report {

Report Analyze(Facts facts);

// What a limitation leaves out of a report, and what to do about it.
std::string_view TextOf(Limitation limitation);

}  // namespace tfmon::report
