#include "report/analysis/leaks/judgement.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "report/analysis/leaks/climb.h"
#include "report/analysis/leaks/sawtooth.h"

namespace tfmon::report::leaks {
namespace {

using Outcome = Judgement::Outcome;

// A steady leak of 1 MB raises the floor by a third of that from one third of the run to the next.
constexpr double kToleratedBytes = 200'000;
constexpr double kLeastGainInDoubt = 500'000;
constexpr double kLargeBytes = 1'000'000;
// Growth is then over by the first third, or has gone on.
constexpr double kDecidingLengths = 3;

bool IsLower(const Window& a, const Window& b) { return a.low < b.low; }

Judgement Describe(Outcome outcome, const TimeSeries& series, const Line& line) {
  const Window& first = series.windows[static_cast<size_t>(line.from.at)];
  const Window& last = series.windows[static_cast<size_t>(line.to.at)];
  // What came before the line is part of it, as far as the same pace explains.
  const double top = std::max_element(&first, &series.windows.back() + 1, IsLower)->low;
  const double before = std::clamp(first.low - series.windows[0].low, 0.0,
                                   std::max(0.0, 2 * line.rate * line.from.at));
  return {.outcome = outcome,
          .shape = line.shape,
          .from = line.from.at * series.window_span,
          .to = line.to.at * series.window_span,
          .from_bytes = first.low,
          .bytes = line.bytes(),
          .bytes_in_all =
              std::max(top, std::min(series.latest, top + 4 * line.rate)) - first.low + before,
          .blocks = last.blocks - first.blocks,
          .rate = line.rate / series.window_span,
          .deciding_span = kDecidingLengths * series.span};
}

size_t PeakOf(const Windows& windows) {
  const double top = std::max_element(windows.begin(), windows.end(), IsLower)->low;
  const double near_top = top - (top - FloorOf(windows, {0, windows.size() - 1}).bytes) / 256;
  return std::find_if(windows.begin(), windows.end(),
                      [&](const Window& window) { return window.low >= near_top; }) -
         windows.begin();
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

class Judger {
 public:
  Judger(const TimeSeries& series, const Standard& standard)
      : series_(series),
        standard_(standard),
        smooth_(WithoutJumps(series.windows, true)),
        last_(smooth_.size() - 1),
        limits_{standard.least_bytes, WindowsIn(standard.least_span)} {}

  Judgement Judge() {
    if (const auto found = FindLeakOrBacklog()) return *found;
    if (const auto line = FitFewAllocations()) return Describe(Outcome::kLeak, series_, *line);
    const Judgement rest = doubt_ ? Describe(Outcome::kUndecided, series_, *doubt_) : JudgeLevel();
    if (const auto small = doubt_ ? std::nullopt : FindSmallClimb()) return *small;
    return rest.outcome == Outcome::kUndecided ? JudgeByTroughs().value_or(rest) : rest;
  }

 private:
  size_t WindowsIn(double span) const {
    return static_cast<size_t>(
        std::clamp<int64_t>(RoundedUp(span / series_.window_span), 0, History::kWindows));
  }

  size_t BriefRest() const {
    return std::max({size_t{2}, last_ / 32, WindowsIn(standard_.longest_rest)});
  }

  // Where a climb may end, latest first: it may rest, or be offset by a free, just before the end.
  std::set<size_t, std::greater<>> Ends() const {
    return {last_, last_ - last_ / 32, last_ - last_ / 12, last_ - last_ / 6, PeakOf(smooth_)};
  }

  std::optional<Judgement> FindLeakOrBacklog() {
    for (const size_t end : Ends()) {
      const std::optional<Climb> climb = FindClimb(smooth_, end, limits_);
      if (!climb) continue;
      const Line& line = climb->line;

      const size_t top = static_cast<size_t>(line.to.at);
      const size_t rest = last_ - (line.shape == Shape::kSteady ? top : end);
      const size_t length = top - static_cast<size_t>(line.from.at);

      const bool is_given_back =
          FloorOf(smooth_, {top, last_}).bytes < line.from.bytes + 0.15 * line.bytes();
      const bool is_long = length >= last_ / 3;
      if (!climb->is_like_earlier) {
        // A large free just before the end can offset a large leak. A small one is a collector's,
        // and so is one that takes as many blocks as had come.
        const bool may_be_offset =
            rest <= BriefRest() && line.bytes() >= kLargeBytes && !HasFirstBlocksAgain(line);
        // Steps have been allowed their rest.
        const size_t longest_rest =
            std::max(BriefRest(), line.shape == Shape::kSteady ? length / 4 : 0);
        if (may_be_offset || (rest <= longest_rest && !is_given_back))
          return Describe(Outcome::kLeak, series_, line);
        if (is_given_back && is_long && line.bytes() >= kLargeBytes && IsDrainedOnce(line))
          return Describe(Outcome::kBacklog, series_, line);
      }
      if (is_long && line.to.bytes - smooth_[last_ / 3].low > kToleratedBytes && !doubt_)
        doubt_ = line;
    }
    return std::nullopt;
  }

  bool HasFirstBlocksAgain(const Line& line) const {
    const double first = smooth_[static_cast<size_t>(line.from.at)].blocks;
    const double added = smooth_[static_cast<size_t>(line.to.at)].blocks - first;
    return std::abs(smooth_[last_].blocks - first) < 0.15 * added;
  }

  bool IsDrainedOnce(const Line& line) const {
    const auto top = static_cast<size_t>(line.to.at);
    return SwingOf(smooth_, {0, top}) < line.bytes() / 4 &&
           SwingOf(smooth_, {top, last_}) < line.bytes() / 4 &&
           smooth_[last_ - last_ / 4].low > line.from.bytes + 0.15 * line.bytes();
  }

  // One buffer that follows the largest input also grows in scattered steps.
  std::optional<Line> FitFewAllocations() const {
    const std::optional<Line> line = FitScatteredSteps(FloorsOf(smooth_, {0, last_}, 1));
    return line && last_ >= limits_.least_windows && smooth_[last_].blocks - smooth_[0].blocks >= 5
               ? line
               : std::nullopt;
  }

  std::optional<Judgement> JudgeByTroughs() const {
    const std::optional<Sawtooth> teeth = FindSawtooth(series_.windows);
    if (!teeth) return std::nullopt;
    const Line& line = teeth->line;
    if (teeth->is_even && line.bytes() >= kLeastGainInDoubt)
      return Describe(Outcome::kLeak, series_, line);
    if (std::abs(line.rate) * static_cast<double>(last_) > kLeastGainInDoubt) return std::nullopt;
    return Judgement{.ruled_out = (2 * std::abs(line.bytes()) + standard_.least_bytes) /
                                  ((line.to.at - line.from.at) * series_.window_span)};
  }

  // Too little to accuse, but too steady to acquit.
  std::optional<Judgement> FindSmallClimb() const {
    const auto climb = FindClimb(
        smooth_, last_, {standard_.least_bytes / 16, std::max(limits_.least_windows, last_ / 2)});
    if (!climb || climb->is_like_earlier) return std::nullopt;
    Judgement doubt = Describe(Outcome::kUndecided, series_, climb->line);
    doubt.deciding_span = std::max(doubt.deciding_span, 2 * standard_.least_bytes / doubt.rate);
    return doubt;
  }

  // Compares the run's last two thirds. The first is left to warm-up.
  Judgement JudgeLevel() const {
    const Windows windows = WithoutJumps(series_.windows, false);
    const size_t count = windows.size();
    const std::array<Stretch, 3> thirds = {
        Stretch{0, count / 3 - 1}, {count / 3, 2 * count / 3 - 1}, {2 * count / 3, last_}};
    const auto mean_of = [&](Stretch third) {
      double sum = 0;
      for (size_t index = third.first; index <= third.last; ++index) sum += windows[index].low;
      return sum / static_cast<double>(third.length() + 1);
    };
    Window top{-HUGE_VAL, -HUGE_VAL};
    for (size_t index = 0; index < thirds[2].first; ++index)
      top = {std::max(top.low, windows[index].low), std::max(top.high, windows[index].high)};

    const Floor middle = FloorOf(windows, thirds[1]);
    const Floor late = FloorOf(windows, thirds[2]);
    const double rise = late.bytes - middle.bytes;
    const double gain = late.bytes - FloorOf(windows, thirds[0]).bytes;
    const double drift = mean_of(thirds[2]) - mean_of(thirds[1]);
    const double noise =
        NoiseOf(FloorsOf(windows, {thirds[1].first, last_ - 1}, std::max<size_t>(1, count / 12)));
    // The last window may have had too few readings to show its floor.
    const double latest = series_.latest + windows[last_].low - series_.windows[last_].low;
    const double excess =
        std::max(FloorOf(windows, {last_ - 1, last_}).bytes - top.low, latest - top.high);
    const double swing = SwingOf(windows, {0, thirds[1].last});
    const bool is_still_rising = IsLower(windows[last_ - 2], windows[last_ - 1]) &&
                                 IsLower(windows[last_ - 1], windows[last_]);
    if (rise > std::max(kToleratedBytes, noise) ||
        (gain >= kLeastGainInDoubt && (rise > std::max(kToleratedBytes, gain / 8) ||
                                       drift > std::max(kToleratedBytes, gain / 4))) ||
        excess > std::max(kToleratedBytes, swing / 2) ||
        (is_still_rising && excess > std::max(standard_.least_bytes, 2 * swing))) {
      Line line{.from = middle, .to = {static_cast<double>(last_), std::max(late.bytes, latest)}};
      line.rate = line.bytes() / (line.to.at - line.from.at);
      return Describe(Outcome::kUndecided, series_, line);
    }
    return {.ruled_out =
                (std::max(0.0, rise) + 2 * noise + standard_.least_bytes) / (series_.span / 3)};
  }

  const TimeSeries& series_;
  const Standard& standard_;
  Windows smooth_;
  size_t last_;
  ClimbLimits limits_;
  std::optional<Line> doubt_;
};

}  // namespace

Judgement Judge(const TimeSeries& series, const Standard& standard) {
  if (series.windows.size() < 3) return {};
  return Judger(series, standard).Judge();
}

}  // namespace tfmon::report::leaks
