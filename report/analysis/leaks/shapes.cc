#include "report/analysis/leaks/shapes.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "report/analysis/leaks/thresholds.h"

namespace tfmon::report::leaks {

Floor FloorOf(const Windows& windows, Stretch stretch) {
  size_t lowest = stretch.first;
  for (size_t index = stretch.first; index <= stretch.last; ++index) {
    if (windows[index].low < windows[lowest].low) lowest = index;
  }
  return {static_cast<double>(lowest), windows[lowest].low};
}

Floors FloorsOf(const Windows& windows, Stretch stretch, size_t scale) {
  Floors floors;
  const size_t count = (stretch.length() + 1) / scale;
  for (size_t left = count; left > 0; --left) {
    const size_t first = stretch.last + 1 - left * scale;
    floors.push_back(FloorOf(windows, {first, first + scale - 1}));
  }
  return floors;
}

double SwingOf(const Windows& windows, Stretch stretch) {
  std::vector<double> later_floors(windows.size() + 1, HUGE_VAL);
  for (size_t index = stretch.last + 1; index-- > stretch.first;) {
    later_floors[index] = std::min(later_floors[index + 1], windows[index].low);
  }
  double swing = 0;
  double earlier_floor = HUGE_VAL;
  for (size_t index = stretch.first; index < stretch.last; ++index) {
    earlier_floor = std::min(earlier_floor, windows[index].low);
    swing = std::max(swing, windows[index].high - std::max(earlier_floor, later_floors[index + 1]));
  }
  return swing;
}

Windows WithoutJumps(Windows windows, bool and_rises) {
  if (windows.size() < kMostJumps + 3) return windows;
  const auto change_at = [&](size_t index) { return windows[index].low - windows[index - 1].low; };
  std::vector<size_t> places(windows.size() - 1);
  std::iota(places.begin(), places.end(), 1);
  std::sort(places.begin(), places.end(),
            [&](size_t a, size_t b) { return change_at(a) < change_at(b); });
  const double usual = change_at(places[places.size() / 2]);
  std::sort(places.begin(), places.end(),
            [&](size_t a, size_t b) { return std::abs(change_at(a)) > std::abs(change_at(b)); });
  size_t jumps = kMostJumps;
  while (jumps > 0 && std::abs(change_at(places[jumps - 1])) <=
                          kJumpFactor * std::abs(change_at(places[jumps]))) {
    --jumps;
  }
  places.erase(places.begin() + static_cast<ptrdiff_t>(jumps), places.end());
  std::sort(places.begin(), places.end());
  for (const size_t place : places) {
    const double change = change_at(place);
    const double grown = windows[place - 1].low - FloorOf(windows, {0, place - 1}).bytes;
    if (change > 0 ? !and_rises : -change < kMargin * grown) continue;
    // A level falls inside a window, and rises before the first one that shows it.
    Window& split = windows[change > 0 ? place - 1 : place];
    split.high = split.low;
    for (size_t index = place; index < windows.size(); ++index) {
      windows[index].low += usual - change;
      windows[index].high += usual - change;
    }
  }
  return windows;
}

namespace {

using FloorSpan = std::span<const Floor>;

double GrowthOf(FloorSpan floors) { return floors.back().bytes - floors.front().bytes; }
double RateOf(FloorSpan floors) {
  return GrowthOf(floors) / (floors.back().at - floors.front().at);
}
double CountOf(FloorSpan floors) { return static_cast<double>(floors.size() - 1); }

Line LineThrough(FloorSpan floors, Shape shape) {
  return {shape, floors.front(), floors.back(), RateOf(floors)};
}

template <class Term>
double SumOverChanges(FloorSpan floors, Term term) {
  double sum = 0;
  for (size_t index = 1; index < floors.size(); ++index) {
    sum += term(floors[index].bytes - floors[index - 1].bytes,
                floors[index].at - floors[index - 1].at);
  }
  return sum;
}

// The standard deviation of one change from the line.
double ScatterOf(FloorSpan floors) {
  const double rate = RateOf(floors);
  const double squares = SumOverChanges(
      floors, [&](double change, double gap) { return std::pow(change - rate * gap, 2); });
  return std::sqrt(squares / std::max(1.0, CountOf(floors) - 1));
}

double FallsOf(FloorSpan floors) {
  return SumOverChanges(floors,
                        [](double change, double /*gap*/) { return std::max(0.0, -change); });
}

// Takes x above 0. The C library's expm1 would make every host load libm.
double ExpMinusOne(double x) {
  double sum = 0;
  double term = x;
  for (int order = 2; term > 0 && sum + term != sum; ++order) {
    sum += term;
    term *= x / order;
  }
  return sum;
}

// Compares Student's t of the changes with the value that a random walk exceeds once in a million.
bool IsTooEvenForChance(FloorSpan floors) {
  const double freedom = CountOf(floors) - 1;
  const double least_t =
      std::sqrt(freedom * ExpMinusOne(kNormalDeviates * kNormalDeviates / (freedom - 0.5)));
  return GrowthOf(floors) >= least_t * ScatterOf(floors) * std::sqrt(CountOf(floors));
}

bool NeverFalls(FloorSpan floors, bool is_finest_scale) {
  if (is_finest_scale) return FallsOf(floors) <= kMostFallShare * GrowthOf(floors);
  return CountOf(floors) >= kLeastCoarseRises &&
         FallsOf(floors) <= kMostCoarseFallShare * GrowthOf(floors);
}

// The number of equal rises that would be as smooth as these floors.
double RisesOf(FloorSpan floors) {
  const double growth = GrowthOf(floors);
  return growth * growth /
         SumOverChanges(floors, [](double change, double /*gap*/) { return change * change; });
}

bool GrowsInEachThird(FloorSpan floors) {
  const auto at_third = [&](size_t third) { return floors[third * (floors.size() - 1) / 3].bytes; };
  return std::min({at_third(1) - at_third(0), at_third(2) - at_third(1),
                   at_third(3) - at_third(2)}) >= kLeastShareInAThird * GrowthOf(floors);
}

// Drops the first floors, as long as they lie off the line that the later half makes.
FloorSpan WithoutWarmUp(FloorSpan floors) {
  const size_t middle = (floors.size() - 1) / 2;
  const FloorSpan later = floors.subspan(middle);
  const double rate = RateOf(later);
  const double scatter = ScatterOf(later);
  for (size_t first = middle; first > 0; --first) {
    const FloorSpan earlier = floors.subspan(first - 1, middle - first + 2);
    const double expected = rate * (earlier.back().at - earlier.front().at);
    // A rare leak's rises come in clumps, so one or two too many prove nothing.
    const double count = CountOf(earlier) + CountOf(later) / 4;
    const double allowed =
        kWarmUpDeviations * scatter * std::sqrt(count * (1 + count / CountOf(later))) +
        GrowthOf(later) / 50;
    if (std::abs(GrowthOf(earlier) - expected) > allowed) return floors.subspan(first);
  }
  return floors;
}

// Drops a rest at the end, if it is far longer than the gaps between the rises.
FloorSpan WithoutRest(FloorSpan floors) {
  size_t size = floors.size();
  while (floors.back().bytes - floors[size - 2].bytes <= GrowthOf(floors) / 1000 && size > 2)
    --size;
  const FloorSpan rising = floors.first(size);
  const double gap = CountOf(rising) / std::max(1.0, RisesOf(rising));
  return size >= 5 && static_cast<double>(floors.size() - size) > kRestGaps * gap ? rising : floors;
}

// Theil and Sen's estimate. A floor that noise has lifted would tilt a line through the two ends.
double MedianRateOf(FloorSpan floors) {
  std::vector<double> rates;
  for (size_t later = 1; later < floors.size(); ++later) {
    for (size_t earlier = 0; earlier + floors.size() / 4 < later; ++earlier)
      rates.push_back(RateOf(floors.subspan(earlier, later - earlier + 1)));
  }
  const auto middle = rates.begin() + std::ssize(rates) / 2;
  std::nth_element(rates.begin(), middle, rates.end());
  return *middle;
}

struct Step {
  double at = 0;
  double bytes = 0;
  double bytes_before = 0;
};

// With `joins`, rises in a row count as one step.
std::vector<Step> StepsOf(FloorSpan floors, double least_bytes, bool joins) {
  std::vector<Step> steps;
  bool was_rising = false;
  for (size_t index = 1; index < floors.size(); ++index) {
    const double change = floors[index].bytes - floors[index - 1].bytes;
    const bool is_rising = change >= least_bytes;
    if (is_rising && was_rising && joins) {
      steps.back().bytes += change;
    } else if (is_rising) {
      steps.push_back({floors[index].at, change, floors[index - 1].bytes});
    }
    was_rising = is_rising;
  }
  return steps;
}

double BytesOf(std::span<const Step> steps) {
  double bytes = 0;
  for (const Step& step : steps) bytes += step.bytes;
  return bytes;
}

// The first step can carry one-time costs, so only the later ones set the usual size.
std::optional<Line> FitEvenSteps(FloorSpan floors, std::span<const Step> steps,
                                 bool is_finest_scale) {
  if (steps.size() < kLeastSteps || BytesOf(steps) < kLeastShareInSteps * GrowthOf(floors))
    return std::nullopt;
  const auto later = steps.subspan(1);
  const auto count = static_cast<double>(later.size());
  const double gap = (steps.back().at - steps.front().at) / count;
  const double grain = (floors.back().at - floors.front().at) / CountOf(floors);
  const double usual_bytes = BytesOf(later) / count;
  // A step shows up to one floor late, which matters little unless there is one at each.
  const bool are_apart = gap >= 4 * grain;
  const double slack = std::max(are_apart ? grain : 0, gap * kStepGapSlack);
  // Many steps in a row are steady growth, which has its own test.
  if ((!are_apart && (!is_finest_scale || count > kLeastRises)) ||
      BytesOf(later) < kLeastBytesInFewRises ||
      floors.back().at - steps.back().at > kMargin * gap + grain) {
    return std::nullopt;
  }
  for (size_t index = 1; index < steps.size(); ++index) {
    if (std::abs(steps[index].at - steps[index - 1].at - gap) > slack ||
        std::abs(steps[index].bytes - usual_bytes) > usual_bytes * kStepSizeSlack) {
      return std::nullopt;
    }
  }
  return Line{Shape::kSteps,
              {std::max(floors.front().at, steps.front().at - gap), floors.front().bytes},
              floors.back(),
              (later.back().bytes_before - later.front().bytes_before) / (count - 1) / gap};
}

std::optional<Line> FitDoubling(FloorSpan floors, std::span<const Step> all_steps) {
  if (all_steps.size() < kLeastSteps) return std::nullopt;
  const auto steps = all_steps.last(4);
  const double ratio = steps[3].bytes / steps[2].bytes;
  const double grain = (floors.back().at - floors.front().at) / CountOf(floors);
  const auto gap_before = [&](size_t index) { return steps[index].at - steps[index - 1].at; };
  if (ratio < kLeastDoublingFactor || ratio > kMostDoublingFactor ||
      BytesOf(steps) < GrowthOf(floors) / 3 ||
      floors.back().at - steps[3].at > kMargin * ratio * (gap_before(3) + grain)) {
    return std::nullopt;
  }
  for (size_t index = 1; index < 3; ++index) {
    const double gap = gap_before(index + 1) / ratio;
    if (std::abs(steps[index].bytes / steps[index - 1].bytes - ratio) >
            kDoublingFactorSlack * ratio ||
        std::abs(gap_before(index) - gap) > kDoublingGapSlack * gap + 1.5 * grain) {
      return std::nullopt;
    }
  }
  return LineThrough(floors, Shape::kDoubling);
}

}  // namespace

std::optional<Line> FitSteady(const Floors& floors, bool is_finest_scale) {
  if (floors.size() < (is_finest_scale ? 5U : kLeastCoarseFloors) || GrowthOf(floors) <= 0)
    return std::nullopt;
  const bool is_steady = IsTooEvenForChance(floors) ||
                         (NeverFalls(floors, is_finest_scale) && RisesOf(floors) >= kLeastRises);
  if (!is_steady || !GrowsInEachThird(floors)) return std::nullopt;
  const FloorSpan settled = WithoutWarmUp(WithoutRest(floors));
  if (settled.size() < 4) return std::nullopt;
  // Growth that goes on slowing is a cache that fills.
  const size_t middle = settled.size() / 2;
  if (RateOf(settled.subspan(middle)) < kLeastLaterPace * RateOf(settled.first(middle + 1)) ||
      RateOf(WithoutWarmUp(settled)) < kLeastSettledPace * RateOf(settled)) {
    return std::nullopt;
  }
  Line line = LineThrough(settled, Shape::kSteady);
  if (!is_finest_scale || FallsOf(settled) > 0) line.rate = MedianRateOf(settled);
  return line.rate > 0 ? std::optional(line) : std::nullopt;
}

std::optional<Line> FitSteps(const Floors& floors, bool is_finest_scale) {
  if (floors.size() < 5 || GrowthOf(floors) <= 0 || !NeverFalls(floors, is_finest_scale))
    return std::nullopt;
  const double least_bytes = kLeastStepShare * GrowthOf(floors);
  for (const bool joins : {false, true}) {
    if (const auto line =
            FitEvenSteps(floors, StepsOf(floors, least_bytes, joins), is_finest_scale))
      return line;
  }
  return FitDoubling(floors, StepsOf(floors, least_bytes, false));
}

std::optional<Line> FitScatteredSteps(const Floors& floors) {
  if (floors.size() < 12 || GrowthOf(floors) < kLargeBytes || !NeverFalls(floors, true)) {
    return std::nullopt;
  }
  const FloorSpan all = floors;
  const FloorSpan later = all.subspan(all.size() / 4);
  const double growth = GrowthOf(all);
  if (StepsOf(all, 2 * kLeastStepShare * growth, true).size() < kLeastScatteredSteps ||
      GrowthOf(later) < kLeastLaterShare * growth ||
      GrowthOf(all.subspan(all.size() * 2 / 3)) < kLeastShareInAThird * growth) {
    return std::nullopt;
  }
  return LineThrough(all, Shape::kSteps);
}

}  // namespace tfmon::report::leaks
