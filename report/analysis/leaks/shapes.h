// The floors of a time series, and the shapes of floors that bounded programs do not make.
//
// A floor is the lowest level in one window, or in several merged ones. A leak raises the floors,
// whatever comes and goes above them. Each fit must be one that a random walk, a cache that fills,
// and a buffer that follows the largest input almost never pass.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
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
// One floor for each `scale` windows, counted back from the stretch's end.
Floors FloorsOf(const Windows& windows, Stretch stretch, size_t scale);

// The most bytes that were both gained and given back.
double SwingOf(const Windows& windows, Stretch stretch);

// Takes out a one-time free that is far larger than all other changes. It must have given back more
// than had grown, so that what it freed was there before. `and_rises` takes out one-time costs too.
Windows WithoutJumps(Windows windows, bool and_rises);

enum class Shape : uint8_t { kSteady, kSteps, kDoubling };

// A line through floors, which leaves out the warm-up.
struct Line {
  Shape shape = Shape::kSteady;
  Floor from;
  Floor to;
  double rate = 0;  // Bytes a window.

  double bytes() const { return to.bytes - from.bytes; }
};

// Fits rises that are too many, or too even, for chance, at a pace that holds.
std::optional<Line> FitSteady(const Floors& floors, bool is_finest_scale);
// Fits a few large steps at even gaps, or steps and gaps that grow alike, up to the last floor.
std::optional<Line> FitSteps(const Floors& floors, bool is_finest_scale);
// Fits five or more large steps at any gaps, which go on into the last third. `floors` must be
// those of the whole run, since in a part of it a maximum that is exceeded ever more rarely looks
// the same.
std::optional<Line> FitScatteredSteps(const Floors& floors);

}  // namespace tfmon::report::leaks
