// A reading of the RSS as a table, for the two moments that a report has.
#pragma once

#include "report/render/rows/table.h"

namespace tfmon::report::tables::breakdown {

DataTable PartsOf(const View& view, const std::optional<RssBreakdown>& reading,
                  const std::string& title);
Row JsonOf(const std::optional<RssBreakdown>& reading, const DataTable& table);

}  // namespace tfmon::report::tables::breakdown
