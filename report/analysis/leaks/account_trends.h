// Finds the trend of every account of a run, and decides what each one's growth follows: invokes,
// loads or time.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "report/analysis/leaks/site_trends.h"
#include "report/analysis/leaks/thresholds.h"
#include "report/analysis/leaks/trend.h"
#include "report/model/report.h"
#include "report/model/time_series.h"

namespace tfmon::report::leaks {

// Python takes its objects from mappings of this size, and growth inside one is not seen.
inline constexpr double kPythonPoolBytes = 1 << 20;

struct RunTrends {
  std::vector<AccountTrend> found;  // Leaks and backlogs, one at most for each account.
  std::vector<AccountTrend> doubts;
  // The trend of the number alive, if that keeps rising.
  std::optional<AccountTrend> interpreters;
  std::optional<AccountTrend> delegates;
  bool is_pool_filling = false;  // The interpreters that have piled up are still in use.
  double ruled_out_per_invoke = 0;
  double ruled_out_per_load = 0;
};

RunTrends FindRunTrends(const Facts& facts);

// Cuts a series over time where the process began to free everything for its exit.
TimeSeries WithoutExit(const Facts& facts, TimeSeries series);
// A loop keeps its pace, and imports do not.
bool KeepsItsPace(const TimeSeries& series, const Trend& trend);
// Those of the live interpreters that have had no invoke since the last was built.
double IdleInterpretersOf(const Facts& facts, double alive);

Fit FitOf(const AccountTrend& one);

}  // namespace tfmon::report::leaks
