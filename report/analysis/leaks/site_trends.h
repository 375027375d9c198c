// Divides an account's growth among its sites. The account's rate is exact and the sites' are
// estimates, so they are scaled to it, unless they fall too far short to explain it.
#pragma once

#include <cstdint>
#include <vector>

#include "report/analysis/leaks/trend.h"
#include "report/model/time_series.h"

namespace tfmon::report::leaks {

// A trend, with the series and the account that it is of.
struct AccountTrend {
  const AxisSeries* axis = nullptr;
  const AccountSeries* account = nullptr;  // Null for one of the axis's series.
  const TimeSeries* series = nullptr;
  Trend trend;
  // SplitBySite sets these two.
  const GrowingSite* site = nullptr;
  bool is_part = false;
};

// One part for each site that kept growing, fastest first, and then one with no site for any rest.
// There is at least one, and their rates sum to the whole's.
std::vector<AccountTrend> SplitBySite(const AccountTrend& whole);

// The site that gained most, or null.
const GrowingSite* MainSiteOf(const AccountSeries& account, const Trend& trend);

enum class StateAtExit : uint8_t { kUnknown, kFreed, kKept };

// What became of the growth by the time that the capture was read.
StateAtExit StateAtExitOf(const AccountSeries& account, const Trend& trend);
StateAtExit StateAtExitOf(const AccountTrend& one);

}  // namespace tfmon::report::leaks
