// Judges the footprint as a series. The kernel's figure is the measure of growth, and the accounts
// are its explanation, so what is left is growth that no counted block explains.
#pragma once

#include <optional>
#include <string>

#include "report/analysis/leaks/account_trends.h"

namespace tfmon::report::leaks {

struct FootprintTrend {
  std::optional<Finding> leak;
  std::optional<LeakVerdict> doubt;
  // The free memory that grows with the counted leaks, as a share of them.
  double pinned_share = 0;
  // If there is neither a leak nor a doubt: the slowest growth that would have shown. 0 if the run
  // is too short.
  AxisKind axis = AxisKind::kInvokes;
  double ruled_out = 0;
};

FootprintTrend FindFootprintTrend(const Facts& facts, const RunTrends& trends);

}  // namespace tfmon::report::leaks
