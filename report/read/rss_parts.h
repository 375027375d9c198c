// Puts words to a stored breakdown of resident memory.
#pragma once

#include <optional>

#include "report/model/report.h"

namespace tfmon::report {

// Empty if it was never taken.
std::optional<RssBreakdown> DescribeBreakdown(const Header& header, const Breakdown& stored);

}  // namespace tfmon::report
