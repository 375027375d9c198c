// A sawtooth of only a few teeth, as a collector or a batch makes in a short run. Its troughs are
// too few to be a time series's floors, but they are exact.
#pragma once

#include <optional>

#include "report/analysis/leaks/shapes.h"

namespace tfmon::report::leaks {

struct Sawtooth {
  Line line;             // Through the troughs.
  bool is_even = false;  // Four or more lie on it.
};

// Empty unless its teeth end at once, go on into the later half, and the last is like the others.
std::optional<Sawtooth> FindSawtooth(const Windows& windows);

}  // namespace tfmon::report::leaks
