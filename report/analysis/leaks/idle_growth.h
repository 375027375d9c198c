// Growth with no invokes is most often a program at other work: starting, importing, or writing its
// results. So it takes more to call it a leak.
#pragma once

#include "report/analysis/leaks/judgement.h"
#include "report/model/report.h"

namespace tfmon::report::leaks {

// A program may take a fifth of a second to exit.
inline constexpr Standard kIdleStandard{.least_bytes = 256'000, .longest_rest = 0.2};

Judgement::Outcome WeighIdleGrowth(const Report& report, const AccountSeries& account,
                                   const Judgement& judgement);

}  // namespace tfmon::report::leaks
