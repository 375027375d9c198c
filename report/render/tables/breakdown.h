// A reading of the RSS as a table, for the two moments that a report has.
#pragma once

#include "report/render/rows/table.h"

namespace tfmon::report::tables::breakdown {

// Up to twenty marks, for a part's share of the whole.
std::string BarOf(int64_t part, int64_t whole);
DataTable PartsOf(const View& view, const std::optional<RssBreakdown>& reading,
                  const std::string& title);
Row JsonOf(const std::optional<RssBreakdown>& reading, const DataTable& table);

}  // namespace tfmon::report::tables::breakdown
