// The shapes of floors that bounded programs do not make. Each test must be one that a random walk,
// a cache that fills, and a buffer that follows the largest input almost never pass.
#pragma once

#include <cstdint>
#include <optional>

#include "report/analysis/leaks/floors.h"

namespace tfmon::report::leaks {

enum class Shape : uint8_t { kSteady, kSteps, kDoubling };

// A line through floors, which leaves out the warm-up.
struct Line {
  Shape shape = Shape::kSteady;
  Floor from;
  Floor to;
  double rate = 0;  // Bytes a window.

  double bytes() const { return to.bytes - from.bytes; }
};

// Rises that are too many, or too even, for chance, at a pace that holds.
std::optional<Line> FitSteady(const Floors& floors, bool is_finest_scale);
// A few large steps at even gaps, or steps and gaps that grow alike, up to the last floor.
std::optional<Line> FitSteps(const Floors& floors, bool is_finest_scale);
// Five or more large steps at any gaps, which go on into the last third. `floors` must be those of
// the whole run, since a record that is broken ever more rarely looks the same in a part of it.
std::optional<Line> FitScatteredSteps(const Floors& floors);

}  // namespace tfmon::report::leaks
