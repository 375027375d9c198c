// Searches a time series for a stretch in which its floors have one of the shapes of a leak.
#pragma once

#include <optional>

#include "report/analysis/leaks/shapes.h"

namespace tfmon::report::leaks {

struct Climb {
  Line line;

  bool is_like_earlier = false;  // Growth of this sort has been given back before.
};

struct ClimbLimits {
  double least_bytes = 0;
  size_t least_windows = 0;
};

// The longest that ends at the window `last`.
std::optional<Climb> FindClimb(const Windows& windows, size_t last, ClimbLimits limits);

}  // namespace tfmon::report::leaks
