// The words for verdicts, findings and remedies that the log, the page and the commands
// share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/model/report.h"
#include "report/render/rows/row.h"
#include "report/render/rows/table.h"

namespace tfmon::report::tables {

// "Leaks: none; the run had 2,000 invokes, and would have shown ...".
std::string VerdictText(const LeakVerdict& verdict);

// "Memory held: 1.20 MB __..::--==++**## 21.2 MB, over 2,000 invokes". Each mark is the lowest
// level in its part of the run.
std::string HistoryText(const Fit& fit, const Style& style);

std::optional<Row> HistoryRow(const std::optional<Fit>& fit);

}  // namespace tfmon::report::tables

namespace tfmon::report::tables::findings {

// Those of `items` with the same kind and advice, which people need to read only once.
std::vector<std::vector<const Finding*>> GroupAlike(const Report& report,
                                                    const std::vector<size_t>& items);
}  // namespace tfmon::report::tables::findings

namespace tfmon::report::tables::remedies {

// "13.6 MB less RSS, 14.0 MB less anonymous memory".
std::string SavingsOf(const Remedy& remedy, const Style& style);
Row RowOf(const Remedy& remedy);

}  // namespace tfmon::report::tables::remedies
