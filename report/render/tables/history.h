// The history behind a verdict or a finding, and the verdict itself, for each medium.
#pragma once

#include <optional>
#include <string>

#include "report/model/report.h"
#include "report/render/rows/row.h"

namespace tfmon::report::tables {

// "Leaks: none; no leak of 12 B per invoke, or more, in ...".
std::string VerdictText(const LeakVerdict& verdict);

// "Floor: 1.20 MB __..::--==++**## 21.2 MB, over 2,000 invokes; fitted 10.0 kB per invoke".
std::string HistoryText(const Fit& fit, const Style& style);

// "fitted 10.0 kB per invoke", or nothing if no line was fitted.
std::string RateText(const Fit& fit, const Style& style);

std::optional<Row> HistoryRow(const std::optional<Fit>& fit);

}  // namespace tfmon::report::tables
