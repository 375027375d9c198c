// Picks remedies that bring the RSS within a budget.
#pragma once

#include <cstdint>
#include <vector>

#include "report/model/report.h"

namespace tfmon::report {

struct Selection {
  std::vector<const Remedy*> remedies;
  int64_t saved_bytes = 0;
};

// The fewest that save `wanted_bytes`, or else the fewest that save the most. A bound promises
// nothing, and is never picked.
Selection Select(const std::vector<Remedy>& remedies, int64_t wanted_bytes);

}  // namespace tfmon::report
