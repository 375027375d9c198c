#include "report/analysis/leaks/climb.h"

#include <algorithm>
#include <set>

namespace tfmon::report::leaks {
namespace {

// Where a climb may begin: after any warm-up, and where the level last left its floor.
std::set<size_t> StartsBefore(const Windows& windows, size_t last) {
  std::set<size_t> starts = {0, 1};
  for (const size_t part : {2, 4, 8, 12, 16, 20, 24, 26, 28, 29, 30})
    starts.insert(last * part / 32);
  const double floor = FloorOf(windows, {last / 2, last}).bytes;
  size_t onset = last;
  while (windows[onset].low > floor + (windows[last].low - floor) / 64) --onset;
  starts.insert(onset);
  return starts;
}

double GrowthIn(const Windows& windows, Stretch stretch, size_t scale) {
  const auto floor_at = [&](size_t end) {
    return FloorOf(windows, {end - std::min(end, scale - 1), end}).bytes;
  };
  return floor_at(stretch.last) - floor_at(stretch.first);
}

// Any short part of a curve that flattens looks straight.
bool IsFlattening(const Windows& windows, Stretch stretch, size_t scale) {
  const size_t last = stretch.last;
  const auto quarter = [&](size_t index) {
    return GrowthIn(windows, {last * index / 4, last * (index + 1) / 4}, scale);
  };
  if (quarter(1) < 0.7 * quarter(0) && quarter(2) < 0.8 * quarter(1) &&
      quarter(3) < 0.8 * quarter(2) && quarter(3) < 0.5 * quarter(1)) {
    return true;
  }
  return stretch.first > stretch.length() &&
         GrowthIn(windows, {stretch.first - stretch.length(), stretch.first}, scale) >
             1.05 * GrowthIn(windows, stretch, scale);
}

// The last tooth of a sawtooth is a perfect climb. The first eighth of a run is warm-up.
bool IsLikeEarlier(const Windows& windows, const Line& line) {
  const size_t warm = windows.size() / 8;
  const size_t first = static_cast<size_t>(line.from.at) + 1;
  const auto last = static_cast<size_t>(line.to.at);
  if (first <= warm + 1) return false;
  const double earlier = SwingOf(windows, {warm, first});
  const size_t middle = (first + last) / 2;
  const double own = std::min(SwingOf(windows, {first, middle}), SwingOf(windows, {middle, last}));
  return line.bytes() < 8 * earlier && own < earlier / 2;
}

std::optional<Line> FitAtAnyScale(const Windows& windows, Stretch stretch) {
  constexpr size_t kLeastCoarseFloors = 7;
  // Coarser scales are for getting below noise. Without any, they would only make a few rises look
  // even.
  const bool has_noise = SwingOf(windows, stretch) > GrowthIn(windows, stretch, 1) / 100;
  const size_t coarsest =
      has_noise ? std::max<size_t>(1, (stretch.length() + 1) / kLeastCoarseFloors) : 1;
  for (size_t scale = 1; scale <= coarsest; ++scale) {
    const Floors floors = FloorsOf(windows, stretch, scale);
    std::optional<Line> line = FitSteps(floors, scale == 1);
    // Steps must fill the run's later half: a few threads start, or files load, in a row.
    if (line && line->to.at - line->from.at < 0.45 * static_cast<double>(stretch.last))
      line.reset();
    if (!line) line = FitSteady(floors, scale == 1);
    if (line && !IsFlattening(windows, stretch, scale)) return line;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Climb> FindClimb(const Windows& windows, size_t last, ClimbLimits limits) {
  std::optional<Climb> tooth;
  for (const size_t first : StartsBefore(windows, last)) {
    const Stretch stretch{first, last};
    if (first + std::max(limits.least_windows, windows.size() / 16) > last) break;
    if (windows[last].low - FloorOf(windows, stretch).bytes < limits.least_bytes) break;
    const std::optional<Line> line = FitAtAnyScale(windows, stretch);
    if (!line || line->bytes() < limits.least_bytes) continue;
    const Climb climb{*line, IsLikeEarlier(windows, *line)};
    if (!climb.is_like_earlier) return climb;
    if (!tooth) tooth = climb;
  }
  return tooth;
}

}  // namespace tfmon::report::leaks
