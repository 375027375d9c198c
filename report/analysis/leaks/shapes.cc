#include "report/analysis/leaks/shapes.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace tfmon::report::leaks {
namespace {

using FloorSpan = std::span<const Floor>;

constexpr double kLeastRises = 10;
constexpr double kLeastBytesInSteps = 256'000;
constexpr double kLeastBytesInScatteredSteps = 1'000'000;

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

// For x above 0. The C library's would make every host load libm.
double ExpMinusOne(double x) {
  double sum = 0;
  double term = x;
  for (int order = 2; term > 0 && sum + term != sum; ++order) {
    sum += term;
    term *= x / order;
  }
  return sum;
}

// Student's t, at the value that a random walk exceeds once in a million.
bool IsTooEvenForChance(FloorSpan floors) {
  constexpr double kNormalDeviates = 4.75;
  const double freedom = CountOf(floors) - 1;
  const double least_t =
      std::sqrt(freedom * ExpMinusOne(kNormalDeviates * kNormalDeviates / (freedom - 0.5)));
  return GrowthOf(floors) >= least_t * ScatterOf(floors) * std::sqrt(CountOf(floors));
}

// Among a few floors, a walk can be without a fall by chance, but it does not rest.
bool NeverFalls(FloorSpan floors, bool is_finest_scale) {
  const double growth = GrowthOf(floors);
  const double rests = SumOverChanges(floors, [&](double change, double /*gap*/) {
    return std::abs(change) < growth / 500 ? 1 : 0;
  });
  if (is_finest_scale) return FallsOf(floors) <= growth / 20;
  const bool are_enough =
      CountOf(floors) >= 24 || (CountOf(floors) >= 12 && rests >= CountOf(floors) / 4);
  return are_enough && FallsOf(floors) <= growth / 50;
}

// How many equal rises would be as smooth.
double RisesOf(FloorSpan floors) {
  const double growth = GrowthOf(floors);
  return growth * growth /
         SumOverChanges(floors, [](double change, double /*gap*/) { return change * change; });
}

bool GrowsInEachThird(FloorSpan floors) {
  const auto at_third = [&](size_t third) { return floors[third * (floors.size() - 1) / 3].bytes; };
  return std::min({at_third(1) - at_third(0), at_third(2) - at_third(1),
                   at_third(3) - at_third(2)}) >= GrowthOf(floors) / 12;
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
        4 * scatter * std::sqrt(count * (1 + count / CountOf(later))) + GrowthOf(later) / 50;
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
  return size >= 5 && static_cast<double>(floors.size() - size) > 3 * gap ? rising : floors;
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

// `joins`: rises in a row are one burst.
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

// The fewer the steps, the more even they must be. The first can carry one-time costs.
std::optional<Line> FitEvenSteps(FloorSpan floors, std::span<const Step> steps,
                                 bool is_finest_scale) {
  if (steps.size() < 4 || BytesOf(steps) < 0.8 * GrowthOf(floors)) return std::nullopt;
  const auto later = steps.subspan(1);
  const auto count = static_cast<double>(later.size());
  const double gap = (steps.back().at - steps.front().at) / count;
  const double grain = (floors.back().at - floors.front().at) / CountOf(floors);
  const double usual_bytes = BytesOf(later) / count;
  const bool are_few = steps.size() < 6;
  // A step shows up to one floor late, which matters little unless there is one at each.
  const bool are_apart = gap >= 4 * grain;
  const double slack = std::max(are_apart ? grain : 0, gap * (are_few ? 0.08 : 0.25));
  // Many in a row are a steady rise.
  if ((!are_apart && (!is_finest_scale || count > kLeastRises)) ||
      BytesOf(later) < kLeastBytesInSteps || steps[0].bytes > 8 * usual_bytes ||
      floors.back().at - steps.back().at > 1.25 * gap + grain) {
    return std::nullopt;
  }
  for (size_t index = 1; index < steps.size(); ++index) {
    if (std::abs(steps[index].at - steps[index - 1].at - gap) > slack ||
        std::abs(steps[index].bytes - usual_bytes) > usual_bytes * (are_few ? 0.15 : 0.7)) {
      return std::nullopt;
    }
  }
  return Line{Shape::kSteps,
              {std::max(floors.front().at, steps.front().at - gap), floors.front().bytes},
              floors.back(),
              (later.back().bytes_before - later.front().bytes_before) / (count - 1) / gap};
}

std::optional<Line> FitDoubling(FloorSpan floors, std::span<const Step> all_steps) {
  if (all_steps.size() < 4) return std::nullopt;
  const auto steps = all_steps.last(4);
  const double ratio = steps[3].bytes / steps[2].bytes;
  const double grain = (floors.back().at - floors.front().at) / CountOf(floors);
  const auto gap_before = [&](size_t index) { return steps[index].at - steps[index - 1].at; };
  if (ratio < 1.1 || ratio > 4.5 || BytesOf(steps) < GrowthOf(floors) / 3 ||
      floors.back().at - steps[3].at > 1.25 * ratio * (gap_before(3) + grain)) {
    return std::nullopt;
  }
  for (size_t index = 1; index < 3; ++index) {
    const double gap = gap_before(index + 1) / ratio;
    if (std::abs(steps[index].bytes / steps[index - 1].bytes - ratio) > 0.07 * ratio ||
        std::abs(gap_before(index) - gap) > 0.15 * gap + 1.5 * grain) {
      return std::nullopt;
    }
  }
  return LineThrough(floors, Shape::kDoubling);
}

}  // namespace

std::optional<Line> FitSteady(const Floors& floors, bool is_finest_scale) {
  if (floors.size() < (is_finest_scale ? 5U : 7U) || GrowthOf(floors) <= 0) return std::nullopt;
  const auto is_steady = [&](FloorSpan part) {
    return GrowthOf(part) > 0 && GrowsInEachThird(part) &&
           (IsTooEvenForChance(part) ||
            (NeverFalls(part, is_finest_scale) && RisesOf(part) >= kLeastRises));
  };
  if (!is_steady(floors)) return std::nullopt;
  const FloorSpan settled = WithoutWarmUp(WithoutRest(floors));
  if (settled.size() < 4 || (settled.size() < floors.size() * 3 / 4 && !is_steady(settled)))
    return std::nullopt;
  // If it goes on slowing, it is a cache that fills.
  const size_t middle = settled.size() / 2;
  if (RateOf(settled.subspan(middle)) < 0.45 * RateOf(settled.first(middle + 1)) ||
      RateOf(WithoutWarmUp(settled)) < 0.9 * RateOf(settled)) {
    return std::nullopt;
  }
  Line line = LineThrough(settled, Shape::kSteady);
  if (!is_finest_scale || FallsOf(settled) > 0) line.rate = MedianRateOf(settled);
  return line.rate > 0 ? std::optional(line) : std::nullopt;
}

std::optional<Line> FitSteps(const Floors& floors, bool is_finest_scale) {
  if (floors.size() < 5 || GrowthOf(floors) <= 0 || !NeverFalls(floors, is_finest_scale))
    return std::nullopt;
  const double least_bytes = GrowthOf(floors) / 64;
  for (const bool joins : {false, true}) {
    if (const auto line =
            FitEvenSteps(floors, StepsOf(floors, least_bytes, joins), is_finest_scale))
      return line;
  }
  return FitDoubling(floors, StepsOf(floors, least_bytes, false));
}

std::optional<Line> FitScatteredSteps(const Floors& floors) {
  if (floors.size() < 12 || GrowthOf(floors) < kLeastBytesInScatteredSteps ||
      !NeverFalls(floors, true)) {
    return std::nullopt;
  }
  const FloorSpan all = floors;
  const FloorSpan later = all.subspan(all.size() / 4);
  const double growth = GrowthOf(all);
  if (StepsOf(all, growth / 32, true).size() < 5 || GrowthOf(later) < 0.6 * growth ||
      StepsOf(all.subspan(all.size() / 2), growth / 32, true).size() < 2 ||
      GrowthOf(all.subspan(all.size() * 2 / 3)) < growth / 12) {
    return std::nullopt;
  }
  return LineThrough(all, Shape::kSteps);
}

}  // namespace tfmon::report::leaks
