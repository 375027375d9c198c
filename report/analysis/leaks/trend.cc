#include "report/analysis/leaks/trend.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "report/analysis/leaks/thresholds.h"

namespace tfmon::report::leaks {
namespace {

using Outcome = Trend::Outcome;

bool IsLower(const Window& a, const Window& b) { return a.low < b.low; }

// The windows at which a line may begin: after a warm-up of any length, and where the level last
// left its floor.
std::set<size_t> StartsBefore(const Windows& windows, size_t last) {
  std::set<size_t> starts = {0, 1};
  for (const size_t part : {2, 4, 8, 12, 16, 20, 24, 26, 28, 29, 30})
    starts.insert(last * part / 32);
  const double floor = FloorOf(windows, {last / 2, last}).bytes;
  size_t onset = last;
  while (windows[onset].low > floor + kLeastStepShare * (windows[last].low - floor)) --onset;
  starts.insert(onset);
  return starts;
}

// The first window whose floor is as good as the highest.
size_t HighestFloorOf(const Windows& windows) {
  const double top = std::max_element(windows.begin(), windows.end(), IsLower)->low;
  const double near_top = top - (top - FloorOf(windows, {0, windows.size() - 1}).bytes) / 256;
  return std::find_if(windows.begin(), windows.end(),
                      [&](const Window& window) { return window.low >= near_top; }) -
         windows.begin();
}

// The windows at which a line may end, latest first. Growth may rest, or be offset by a free, just
// before the run ends.
std::set<size_t, std::greater<>> EndsOf(const Windows& windows) {
  const size_t last = windows.size() - 1;
  return {last, last - last / 32, last - last / 12, last - last / 6, HighestFloorOf(windows)};
}

double GrowthIn(const Windows& windows, Stretch stretch, size_t scale) {
  const auto floor_at = [&](size_t end) {
    return FloorOf(windows, {end - std::min(end, scale - 1), end}).bytes;
  };
  return floor_at(stretch.last) - floor_at(stretch.first);
}

// Any short part of a curve that flattens looks straight, so this looks at what came before it:
// each quarter of the run gained less than the last, or the stretch less than the one before.
bool IsFlattening(const Windows& windows, Stretch stretch, size_t scale) {
  const size_t last = stretch.last;
  const auto quarter = [&](size_t index) {
    return GrowthIn(windows, {last * index / 4, last * (index + 1) / 4}, scale);
  };
  if (quarter(1) < kSecondQuarterPace * quarter(0) && quarter(2) < kLaterQuarterPace * quarter(1) &&
      quarter(3) < kLaterQuarterPace * quarter(2) && quarter(3) < quarter(1) / 2) {
    return true;
  }
  return stretch.first > stretch.length() &&
         GrowthIn(windows, {stretch.first - stretch.length(), stretch.first}, scale) >
             kEarlierPace * GrowthIn(windows, stretch, scale);
}

// Whether growth of this size was given back earlier in the run, after the warm-up of its first
// eighth. Taken alone, the last tooth of a sawtooth is a perfect leak.
bool IsLastTooth(const Windows& windows, const Line& line) {
  const size_t warm = windows.size() / 8;
  const size_t first = static_cast<size_t>(line.from.at) + 1;
  const auto last = static_cast<size_t>(line.to.at);
  if (first <= warm + 1) return false;
  const double earlier = SwingOf(windows, {warm, first});
  const size_t middle = (first + last) / 2;
  const double own = std::min(SwingOf(windows, {first, middle}), SwingOf(windows, {middle, last}));
  return line.bytes() < kToothFactor * earlier && own < earlier / 2;
}

// Merges ever more windows into each floor, until the floors lie below the noise and have a shape.
std::optional<Line> FitAtAnyScale(const Windows& windows, Stretch stretch) {
  // Without noise, merging would only make a few rises look even.
  const bool has_noise =
      SwingOf(windows, stretch) > kLeastNoiseShare * GrowthIn(windows, stretch, 1);
  const size_t coarsest =
      has_noise ? std::max<size_t>(1, (stretch.length() + 1) / kLeastCoarseFloors) : 1;
  for (size_t scale = 1; scale <= coarsest; ++scale) {
    const Floors floors = FloorsOf(windows, stretch, scale);
    std::optional<Line> line = FitSteps(floors, scale == 1);
    if (!line ||
        line->to.at - line->from.at < kLeastRunShareOfSteps * static_cast<double>(stretch.last))
      line = FitSteady(floors, scale == 1);
    if (line && !IsFlattening(windows, stretch, scale)) return line;
  }
  return std::nullopt;
}

// The longest line that ends at the window `last`. One that is a last tooth is taken only if there
// is no other.
std::optional<Line> FitLongestLine(const Windows& windows, size_t last, double least_bytes,
                                   size_t least_windows) {
  least_windows = std::max(
      least_windows, static_cast<size_t>(kLeastRunShare * static_cast<double>(windows.size())));
  std::optional<Line> tooth;
  for (const size_t first : StartsBefore(windows, last)) {
    const Stretch stretch{first, last};
    if (first + least_windows > last) break;
    if (windows[last].low - FloorOf(windows, stretch).bytes < least_bytes) break;
    const std::optional<Line> line = FitAtAnyScale(windows, stretch);
    if (!line || line->bytes() < least_bytes) continue;
    if (!IsLastTooth(windows, *line)) return line;
    if (!tooth) tooth = line;
  }
  return tooth;
}

// The troughs of a sawtooth of only a few teeth, as a collector or a batch makes in a short run.
// Empty unless each tooth ends at once, they go on into the later half, and the last is like the
// others.
Floors TroughsOf(const Windows& windows) {
  const size_t last = windows.size() - 1;
  const double swing = SwingOf(windows, {0, last});
  Floors troughs;
  for (size_t index = 1; index <= last && swing > 0; ++index) {
    if (windows[index - 1].low - windows[index].low >= kLeastToothFall * swing)
      troughs.push_back({static_cast<double>(index), windows[index].low});
  }
  if (troughs.size() < 2 || troughs.size() > kMostTeeth) return {};
  const Floor first = troughs.front();
  const Floor latest = troughs.back();
  const auto span = static_cast<double>(last);
  const auto teeth = static_cast<double>(troughs.size() - 1);
  const double next_trough = latest.bytes + std::max(0.0, latest.bytes - first.bytes) / teeth;
  const bool is_regular = latest.at >= span / 2 && latest.at - first.at >= span / 4 &&
                          span - latest.at <= kMargin * (latest.at - first.at) / teeth &&
                          windows[last].high <= next_trough + kMargin * swing;
  return is_regular ? troughs : Floors();
}

// The most that a floor lay below an earlier one.
double NoiseOf(const Floors& floors) {
  double noise = 0;
  double highest = -HUGE_VAL;
  for (const Floor& floor : floors) {
    highest = std::max(highest, floor.bytes);
    noise = std::max(noise, highest - floor.bytes);
  }
  return noise;
}

class TrendFinder {
 public:
  TrendFinder(const TimeSeries& series, const TrendLimits& limits)
      : series_(series),
        limits_(limits),
        smooth_(WithoutJumps(series.windows, true)),
        last_(smooth_.size() - 1),
        least_windows_(WindowsIn(limits.least_span)) {}

  // The tests run from the strongest evidence to the weakest, and the first that applies decides.
  Trend Find() const {
    std::optional<Trend> trend = ByLine();
    if (trend && trend->outcome != Outcome::kUndecided) return *trend;
    if (const auto leak = ByScatteredSteps()) return *leak;
    if (!trend) {
      if (const auto small = BySmallLine()) return *small;
      trend = ByThirds();
    }
    return trend->outcome == Outcome::kUndecided ? ByTroughs().value_or(*trend) : *trend;
  }

 private:
  size_t WindowsIn(double span) const {
    return static_cast<size_t>(
        std::clamp<int64_t>(RoundedUp(span / series_.window_span), 0, History::kWindows));
  }

  Trend Describe(Outcome outcome, const Line& line) const {
    const Window& first = series_.windows[static_cast<size_t>(line.from.at)];
    const Window& last = series_.windows[static_cast<size_t>(line.to.at)];
    const double top = std::max_element(&first, &series_.windows.back() + 1, IsLower)->low;
    // Growth before the line belongs to it, as far as the line's pace explains that growth.
    const double before = std::clamp(first.low - series_.windows[0].low, 0.0,
                                     std::max(0.0, 2 * line.rate * line.from.at));
    return {.outcome = outcome,
            .shape = line.shape,
            .from = line.from.at * series_.window_span,
            .to = line.to.at * series_.window_span,
            .from_bytes = first.low,
            .bytes = line.bytes(),
            .bytes_in_all =
                std::max(top, std::min(series_.latest, top + 4 * line.rate)) - first.low + before,
            .blocks = last.blocks - first.blocks,
            .rate = line.rate / series_.window_span,
            .deciding_span = kDecidingRunLengths * series_.span};
  }

  // A leak or a backlog, or else a doubt from the latest line that is neither.
  std::optional<Trend> ByLine() const {
    std::optional<Trend> doubt;
    for (const size_t end : EndsOf(smooth_)) {
      const std::optional<Line> line =
          FitLongestLine(smooth_, end, limits_.least_bytes, least_windows_);
      if (!line) continue;
      const Outcome outcome = OutcomeOf(*line, end);
      if (outcome >= Outcome::kBacklog) return Describe(outcome, *line);
      if (outcome == Outcome::kUndecided && !doubt) doubt = Describe(outcome, *line);
    }
    return doubt;
  }

  // What a line means depends on what followed it. `end` is the last window that it was fitted to.
  Outcome OutcomeOf(const Line& line, size_t end) const {
    const auto top = static_cast<size_t>(line.to.at);
    const size_t length = top - static_cast<size_t>(line.from.at);
    const bool is_long = length >= last_ / 3;
    if (!IsLastTooth(smooth_, line)) {
      // The fit of steps has already allowed for a rest after the last one.
      const bool is_steady = line.shape == Shape::kSteady;
      const size_t rest = last_ - (is_steady ? top : end);
      const size_t brief_rest = std::max({size_t{2}, last_ / 32, WindowsIn(limits_.longest_rest)});
      const bool is_large = line.bytes() >= kLargeBytes;
      const bool is_given_back = FloorOf(smooth_, {top, last_}).bytes < GivenBackLevelOf(line);
      if (!is_given_back && rest <= std::max(brief_rest, is_steady ? length / 4 : 0))
        return Outcome::kLeak;
      // An unrelated free just before the end can hide a large leak. A collector's free differs:
      // it takes as many blocks as had come.
      if (is_large && rest <= brief_rest && !HasFreedAllNewBlocks(line)) return Outcome::kLeak;
      if (is_given_back && is_large && is_long && IsDrainedOnce(line)) return Outcome::kBacklog;
    }
    const bool rose_after_warm_up = line.to.bytes - smooth_[last_ / 3].low > kToleratedRise;
    return is_long && rose_after_warm_up ? Outcome::kUndecided : Outcome::kLevel;
  }

  static double GivenBackLevelOf(const Line& line) {
    return line.from.bytes + kGivenBackShare * line.bytes();
  }

  bool HasFreedAllNewBlocks(const Line& line) const {
    const double first = smooth_[static_cast<size_t>(line.from.at)].blocks;
    const double added = smooth_[static_cast<size_t>(line.to.at)].blocks - first;
    return std::abs(smooth_[last_].blocks - first) < kGivenBackShare * added;
  }

  // A backlog rises once and falls once, and has not gone before the run's last quarter.
  bool IsDrainedOnce(const Line& line) const {
    const auto top = static_cast<size_t>(line.to.at);
    return SwingOf(smooth_, {0, top}) < line.bytes() / 4 &&
           SwingOf(smooth_, {top, last_}) < line.bytes() / 4 &&
           smooth_[last_ - last_ / 4].low > GivenBackLevelOf(line);
  }

  // One buffer that follows the largest input also grows in scattered steps, but adds no blocks.
  std::optional<Trend> ByScatteredSteps() const {
    const std::optional<Line> line = FitScatteredSteps(FloorsOf(smooth_, {0, last_}, 1));
    if (!line || last_ < least_windows_ ||
        smooth_[last_].blocks - smooth_[0].blocks < static_cast<double>(kLeastScatteredSteps))
      return std::nullopt;
    return Describe(Outcome::kLeak, *line);
  }

  // Steady growth below the least leak gives unknown.
  std::optional<Trend> BySmallLine() const {
    const std::optional<Line> line =
        FitLongestLine(smooth_, last_, limits_.least_bytes / kSmallLeakFactor,
                       std::max(least_windows_, last_ / 2));
    if (!line || IsLastTooth(smooth_, *line)) return std::nullopt;
    Trend doubt = Describe(Outcome::kUndecided, *line);
    doubt.deciding_span = std::max(doubt.deciding_span, 2 * limits_.least_bytes / doubt.rate);
    return doubt;
  }

  // With no shape to go by, this compares the run's last two thirds. The first is left to warm-up.
  Trend ByThirds() const {
    const Windows windows = WithoutJumps(series_.windows, false);
    const size_t count = windows.size();
    const std::array<Stretch, 3> thirds = {
        Stretch{0, count / 3 - 1}, {count / 3, 2 * count / 3 - 1}, {2 * count / 3, last_}};
    const auto mean_of = [&](Stretch third) {
      double sum = 0;
      for (size_t index = third.first; index <= third.last; ++index) sum += windows[index].low;
      return sum / static_cast<double>(third.length() + 1);
    };
    const Floor middle = FloorOf(windows, thirds[1]);
    const Floor late = FloorOf(windows, thirds[2]);
    const double rise = late.bytes - middle.bytes;
    const double noise =
        NoiseOf(FloorsOf(windows, {thirds[1].first, last_ - 1}, std::max<size_t>(1, count / 12)));
    const bool has_floor_risen = rise > std::max(kToleratedRise, noise);

    // Under much noise, a large gain over the whole run counts if a good part of it came late.
    const double gain = late.bytes - FloorOf(windows, thirds[0]).bytes;
    const double drift = mean_of(thirds[2]) - mean_of(thirds[1]);
    const bool has_gained_late =
        gain >= kToleratedGain &&
        (rise > std::max(kToleratedRise, gain / 8) || drift > std::max(kToleratedRise, gain / 4));

    // Growth that has only just begun shows as an end above all that the first two thirds reached.
    Window top{-HUGE_VAL, -HUGE_VAL};
    for (size_t index = 0; index < thirds[2].first; ++index)
      top = {std::max(top.low, windows[index].low), std::max(top.high, windows[index].high)};
    // The last window may have had too few readings to show its floor.
    const double latest = series_.latest + windows[last_].low - series_.windows[last_].low;
    const double excess =
        std::max(FloorOf(windows, {last_ - 1, last_}).bytes - top.low, latest - top.high);
    const double swing = SwingOf(windows, {0, thirds[1].last});
    const bool is_still_rising = IsLower(windows[last_ - 2], windows[last_ - 1]) &&
                                 IsLower(windows[last_ - 1], windows[last_]);
    const bool ends_high = excess > std::max(kToleratedRise, swing / 2) ||
                           (is_still_rising && excess > std::max(limits_.least_bytes, 2 * swing));

    if (!has_floor_risen && !has_gained_late && !ends_high)
      return {.ruled_out =
                  (std::max(0.0, rise) + 2 * noise + limits_.least_bytes) / (series_.span / 3)};
    Line line{.from = middle, .to = {static_cast<double>(last_), std::max(late.bytes, latest)}};
    line.rate = line.bytes() / (line.to.at - line.from.at);
    return Describe(Outcome::kUndecided, line);
  }

  // A few troughs are too few for the other tests, but they are exact, so they can settle a doubt.
  std::optional<Trend> ByTroughs() const {
    const Floors troughs = TroughsOf(series_.windows);
    if (troughs.empty()) return std::nullopt;
    Line line{.from = troughs.front(), .to = troughs.back()};
    const double span = line.to.at - line.from.at;
    line.rate = line.bytes() / span;
    const auto is_on_line = [&](const Floor& trough) {
      return std::abs(trough.bytes - line.from.bytes - line.rate * (trough.at - line.from.at)) <=
             kTroughSlack * line.bytes();
    };
    if (troughs.size() >= kLeastSteps && line.bytes() >= kToleratedGain &&
        std::all_of(troughs.begin(), troughs.end(), is_on_line))
      return Describe(Outcome::kLeak, line);
    if (std::abs(line.rate) * static_cast<double>(last_) > kToleratedGain) return std::nullopt;
    return Trend{.ruled_out = (2 * std::abs(line.bytes()) + limits_.least_bytes) /
                              (span * series_.window_span)};
  }

  const TimeSeries& series_;
  const TrendLimits& limits_;
  Windows smooth_;  // The series' windows, without one-time jumps.
  size_t last_;
  size_t least_windows_;
};

}  // namespace

Trend FindTrend(const TimeSeries& series, const TrendLimits& limits) {
  if (series.windows.size() < 3) return {};
  return TrendFinder(series, limits).Find();
}

}  // namespace tfmon::report::leaks
