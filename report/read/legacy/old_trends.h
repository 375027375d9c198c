// Brings the trends of formats 1 and 2 up to date. Their writers did so only when an account
// changed.
#pragma once

#include <cstdint>

#include "buffer/format/records.h"
#include "report/model/trend.h"

namespace tfmon::report {

// The counters must lack the pending counts: they then show how the account's last cycle ended.
void AdvanceTrend(Trend& trend, const Counters& counters, uint64_t cycles_ended);

}  // namespace tfmon::report
