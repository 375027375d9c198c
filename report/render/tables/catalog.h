// Every table of a report. Their names and keys are part of the interface: see docs/report.md.
#pragma once

#include "report/render/rows/table.h"

namespace tfmon::report {

// In the log's order.
TableList AllTables();
// The columns of these tables together; of all tables if none is named.
Row ColumnsOf(const std::vector<std::string>& names, Grouping grouping = Grouping::kNone);

}  // namespace tfmon::report
