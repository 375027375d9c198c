// Draws a report's conclusions from its facts: the verdict on leaks, findings, remedies and notes.
#pragma once

#include <memory>
#include <string_view>

#include "report/model/report.h"

namespace tfmon::report {

// The result is on the heap, since in the library this runs on a host's stack, which may be tiny.
std::unique_ptr<Report> Analyze(Facts&& facts);

// What a limitation leaves out of a report, and what to do about it.
std::string_view TextOf(Limitation limitation);

}  // namespace tfmon::report
