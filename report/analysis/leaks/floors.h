// A time series's floors at any scale. A leak raises the floor, whatever comes and goes above it.
#pragma once

#include <cstddef>
#include <vector>

#include "report/model/time_series.h"

namespace tfmon::report::leaks {

using Windows = std::vector<Window>;

// Windows from `first` to `last`, both included.
struct Stretch {
  size_t first = 0;
  size_t last = 0;

  size_t length() const { return last - first; }
};

struct Floor {
  double at = 0;  // A window's number.
  double bytes = 0;
};
using Floors = std::vector<Floor>;

Floor FloorOf(const Windows& windows, Stretch stretch);
// One for each `scale` windows, counted back from the stretch's end.
Floors FloorsOf(const Windows& windows, Stretch stretch, size_t scale);

// The most that was both gained and given back.
double SwingOf(const Windows& windows, Stretch stretch);

// Takes out a free that dwarfs all other changes and gave back more than had grown: what it freed
// was there before. With `and_rises`, such one-time costs too.
Windows WithoutJumps(Windows windows, bool and_rises);

}  // namespace tfmon::report::leaks
