// The process as the kernel sees it: its RSS, what is paid for outside that, and a death for want
// of memory.
#pragma once

#include "report/render/rows/table.h"

namespace tfmon::report::tables {

// Each is empty if there is nothing worth saying.
std::string RssText(const Report& report, const Style& style);
std::string OutsideText(const Report& report, const Style& style);
std::string OutOfMemoryText(const Report& report, const Style& style);

Row OutsideRow(const Report& report);

}  // namespace tfmon::report::tables
