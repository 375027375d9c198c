// Judges every time series of a report, and decides what each account's growth goes by: invokes,
// loads or time.
#pragma once

#include <optional>
#include <vector>

#include "report/analysis/leaks/judgement.h"
#include "report/model/report.h"

namespace tfmon::report::leaks {

// Python takes its objects from mappings of this size, and growth inside one is not seen.
inline constexpr double kPythonPoolBytes = 1 << 20;

struct Growth {
  const AxisSeries* axis = nullptr;
  const AccountSeries* account = nullptr;  // Null for one of the axis's series.
  const TimeSeries* series = nullptr;
  Judgement judgement;
};

struct Survey {
  std::vector<Growth> found;  // Leaks and backlogs, one at most for each account.
  std::vector<Growth> doubts;
  // Of the number alive, if that keeps rising.
  std::optional<Growth> interpreters;
  std::optional<Growth> delegates;
  double ruled_out_per_invoke = 0;
  double ruled_out_per_load = 0;
};

Survey SurveyGrowth(const Report& report);

Fit FitOf(const Growth& growth);

}  // namespace tfmon::report::leaks
