// What TFLite Micro's two tables share. Their CSV has its headings as keys.
#pragma once

#include "report/render/rows/table.h"

namespace tfmon::report {

// Unknown if either figure is.
Cell& AddPercent(Row& row, std::string_view key, std::optional<int64_t> part,
                 std::optional<int64_t> whole);
// Shows every column under its key, and titles the table. It is empty if there is nothing to say.
DataTable AsMicroTable(const View& view, std::string_view title, DataTable table);
// Laid out as TFLite Micro's benchmark prints it, so that the two can be compared.
void WriteMicroTable(const View& view, const DataTable& table, Screen& screen);

}  // namespace tfmon::report
