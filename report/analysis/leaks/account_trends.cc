#include "report/analysis/leaks/account_trends.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "report/analysis/leaks/thresholds.h"

namespace tfmon::report::leaks {
namespace {

using Outcome = Trend::Outcome;

// Blocks of one average size, from first to last, come from one loop.
bool HasLikeBlocks(const TimeSeries& series, const Trend& trend) {
  const Window& first = series.At(trend.from);
  return std::all_of(&first, &series.At(trend.to), [&](const Window& window) {
    return std::abs((window.low - first.low) / trend.bytes -
                    (window.blocks - first.blocks) / trend.blocks) < 0.1;
  });
}

// Growth with no invokes is most often a program at other work, so a leak needs more evidence
// there.
Outcome OutcomeInIdleTime(const Facts& facts, const AccountSeries& account, const Trend& trend) {
  if (trend.outcome == Outcome::kLevel) return Outcome::kLevel;
  const TimeSeries& series = account.series;
  const double seconds = trend.to - trend.from;
  const bool has_used_tflite = facts.cycles.interpreters_created + facts.cycles.invokes != 0;
  if (trend.outcome != Outcome::kUndecided && seconds >= kLeastIdleSeconds &&
      (has_used_tflite || seconds >= series.span / 2) && KeepsItsPace(series, trend)) {
    return trend.outcome;
  }
  const bool is_kept = StateAtExitOf(account, trend) == StateAtExit::kKept;
  if (trend.outcome == Outcome::kLeak && has_used_tflite && facts.HasCleanedUp() && is_kept &&
      account.kind == AccountKind::kHeap && trend.bytes >= kLeastBytesInABurst &&
      trend.blocks >= kLeastBlocksInABurst && HasLikeBlocks(series, trend)) {
    return Outcome::kLeak;
  }
  // A service that is running is often in the middle of a request.
  const bool is_doubtful = trend.bytes >= kLargeBytes &&
                           (seconds >= kLeastIdleSeconds || facts.ended == Ending::kKilled);
  return is_doubtful ? Outcome::kUndecided : Outcome::kLevel;
}

constexpr TrendLimits kIdleLimits{.least_bytes = kLeastBytesInFewRises,
                                  .longest_rest = kExitSeconds};
constexpr auto kEnoughCycles = static_cast<double>(kCyclesToJudgeLeaks);

// After a pause, new blocks may only replace ones that were never counted. This subtracts those.
TimeSeries WithoutReplaced(TimeSeries series, const TimeSeries& replaced) {
  for (size_t index = 0; index < series.windows.size(); ++index) {
    const double bytes =
        replaced.windows[index * replaced.windows.size() / series.windows.size()].high;
    series.windows[index].low -= bytes;
    series.windows[index].high -= bytes;
  }
  series.latest -= replaced.latest;
  return series;
}

Trend TrendOfCounted(const AxisSeries& axis, const TimeSeries& series, const TrendLimits& limits) {
  const Trend trend = FindTrend(series, limits);
  const TimeSeries& replaced = axis[Series::kReplaced];
  if (trend.outcome < Outcome::kBacklog || replaced.windows.empty() ||
      replaced.latest - replaced.windows[0].low < trend.bytes / 20) {
    return trend;
  }
  Trend counted = FindTrend(WithoutReplaced(series, replaced), limits);
  if (counted.outcome != Outcome::kLeak) return {};
  counted.from_bytes = trend.from_bytes;
  return counted;
}

double AliveAt(const AxisSeries& loads, double load) {
  const TimeSeries& alive = loads[Series::kInterpreters];
  return alive.windows.empty() ? alive.latest : alive.At(load).high;
}

// A few loads can be a program starting, with all its interpreters staying alive.
bool Reloads(const AxisSeries& loads) {
  return loads.cycles - AliveAt(loads, loads.cycles) >= std::max(2.0, loads.cycles / 3);
}

// Memory that grows with a pool of interpreters is held by those interpreters.
bool GrowsWithThePool(const AxisSeries& axis, const Trend& trend) {
  return axis.kind == AxisKind::kLoads && AliveAt(axis, trend.to) - AliveAt(axis, trend.from) >
                                              std::max(1.0, (trend.to - trend.from) / 4);
}

TrendLimits LimitsFor(const AxisSeries& axis) {
  const double least_bytes = axis.model >= 0 ? kLeastBytesInAnOp : kLeastBytes;
  if (axis.kind == AxisKind::kInvokes) return {least_bytes, kLeastInvokes};
  return {axis.cycles < kEnoughCycles && axis.model < 0 ? kLeastBytesInFewRises : least_bytes,
          kLeastLoads};
}

// A collector lets a little garbage wait for a while. Only the exit tells garbage from a leak.
bool MayBeGarbage(const Facts& facts, const AxisSeries& axis, const AccountSeries& account,
                  const Trend& trend) {
  return axis.model < 0 && trend.bytes < kMostGarbageBytes && axis.cycles < kMostGarbageCycles &&
         (!facts.HasCleanedUp() || StateAtExitOf(account, trend) != StateAtExit::kKept);
}

bool CanBeTested(const AxisSeries& axis) {
  return axis.kind == AxisKind::kLoads ? Reloads(axis) : axis.cycles >= kEnoughCycles;
}

// Finds a count of interpreters or delegates that keeps rising. The thresholds are in bytes, so
// each object counts as one large block.
std::optional<AccountTrend> FindAccumulation(const AxisSeries& axis, Series series,
                                             double least_count) {
  constexpr double kBytesEach = 1e6;
  TimeSeries scaled = axis[series];
  for (Window& window : scaled.windows)
    window = {window.low * kBytesEach, window.high * kBytesEach, window.low};
  scaled.latest *= kBytesEach;
  Trend trend = FindTrend(scaled, {least_count * kBytesEach, LimitsFor(axis).least_span});
  if (trend.outcome != Outcome::kLeak) return std::nullopt;
  for (double* figure : {&trend.bytes, &trend.from_bytes, &trend.rate}) *figure /= kBytesEach;
  return AccountTrend{&axis, nullptr, &axis[series], trend};
}

// While a pool is being built, only its size tells it from interpreters that are never destroyed.
std::optional<AccountTrend> FindAccumulatedInterpreters(const Facts& facts) {
  const AxisSeries& invokes = facts.AxisOf(-1, AxisKind::kInvokes);
  const AxisSeries& loads = facts.AxisOf(-1, AxisKind::kLoads);
  if (CanBeTested(invokes)) {
    if (const auto count = FindAccumulation(invokes, Series::kInterpreters, kLeastAccumulated))
      return count;
  }
  if (invokes.cycles != 0 && loads.last_seconds < invokes.last_seconds) return std::nullopt;
  return FindAccumulation(loads, Series::kInterpreters,
                          facts.ended == Ending::kRunning ? kLargestUnfinishedPool : kLargestPool);
}

// An op's buffers that are sized to the input grow with it, and so does the model's arena.
bool FollowsTheInput(const Facts& facts, const AccountTrend& one) {
  return one.trend.blocks <= 0 && one.axis->model >= 0 &&
         std::any_of(facts.resizes.begin(), facts.resizes.end(), [&](const Resizes& resizes) {
           return facts.owners[resizes.owner].model == one.axis->model &&
                  static_cast<double>(resizes.grew_after_invokes) > one.axis->cycles / 2;
         });
}

// Whether the invokes themselves account for the growth, and not the loads between them.
bool GrowsBetweenLoads(const AccountTrend& one) {
  if (one.axis->steady_cycles == 0) return false;
  const double whole_run_rate = one.trend.bytes / one.axis->cycles;
  const double rate = one.series->steady_growth / one.axis->steady_cycles;
  return rate >= whole_run_rate / 2 && rate <= 2 * one.trend.rate;
}

class RunTrendFinder {
 public:
  explicit RunTrendFinder(const Facts& facts) : facts_(facts) {}

  RunTrends Run() {
    trends_.interpreters = FindAccumulatedInterpreters(facts_);
    if (const auto& count = trends_.interpreters) {
      const double alive = count->series->latest;
      trends_.is_pool_filling = alive <= kLargestUnfinishedPool &&
                                IdleInterpretersOf(facts_, alive) < count->trend.bytes / 4;
    }
    const AxisSeries& loads = facts_.AxisOf(-1, AxisKind::kLoads);
    if (Reloads(loads))
      trends_.delegates = FindAccumulation(loads, Series::kDelegates, kLeastAccumulated);
    for (const AxisSeries& axis : facts_.axes) TestAxis(axis);
    for (auto& [account, axes] : accounts_) ChooseAxis(axes);
    if (trends_.found.empty() && trends_.doubts.empty()) TestTotal();
    return std::move(trends_);
  }

 private:
  using ByAxis = std::array<std::optional<AccountTrend>, kAxisKindCount>;

  // A language's own heap hides growth from the accounts.
  bool HasPools() const {
    return facts_.owners[kApplicationOwner].mappings.peak_bytes >= kPythonPoolBytes ||
           facts_.footprint.managed_heap != ManagedHeap::kNone;
  }

  void RuleOut(const AxisSeries& axis, double rate) {
    double& ruled_out =
        axis.kind == AxisKind::kInvokes ? trends_.ruled_out_per_invoke : trends_.ruled_out_per_load;
    if (axis.cycles >= kEnoughCycles) ruled_out = std::max(ruled_out, rate);
  }

  void TestAxis(const AxisSeries& axis) {
    const bool is_idle_time = axis.kind == AxisKind::kIdleTime;
    if (!is_idle_time && !CanBeTested(axis)) return;
    const TrendLimits limits = is_idle_time ? kIdleLimits : LimitsFor(axis);
    if (!is_idle_time) {
      const double unseen_bytes =
          axis.model < 0 && HasPools() ? kPythonPoolBytes : limits.least_bytes;
      RuleOut(axis, unseen_bytes / (axis.cycles * 2 / 3));
    }
    for (const AccountSeries& account : axis.accounts) {
      // Time is all that a process without invokes can be judged by.
      const bool is_whole_life = is_idle_time && facts_.attached == Route::kNone;
      Trend trend = TrendOfCounted(
          axis, is_whole_life ? WithoutExit(facts_, account.series) : account.series, limits);
      if (is_idle_time) {
        trend.outcome = OutcomeInIdleTime(facts_, account, trend);
      } else if (trend.outcome == Outcome::kLeak && MayBeGarbage(facts_, axis, account, trend)) {
        trend.outcome = Outcome::kUndecided;
      }
      if (GrowsWithThePool(axis, trend)) continue;
      // Address space need never be touched. If it is, the footprint shows that.
      if (account.kind != AccountKind::kHeap && trend.outcome < Outcome::kLeak &&
          !facts_.footprint.over_time.windows.empty())
        continue;
      if (trend.outcome != Outcome::kLevel) {
        accounts_[account.account][static_cast<size_t>(axis.kind)] =
            AccountTrend{&axis, &account, &account.series, trend};
      } else if (!is_idle_time) {
        RuleOut(axis, trend.ruled_out);
      }
    }
  }

  // Arenas and tensors grow with the input, and thousands of ops can each keep too little to show.
  void TestTotal() {
    for (const AxisKind kind : {AxisKind::kInvokes, AxisKind::kLoads}) {
      const AxisSeries& axis = facts_.AxisOf(-1, kind);
      if (axis.cycles < kEnoughCycles || !CanBeTested(axis)) continue;
      const TimeSeries& total = axis[Series::kTotal];
      const Trend trend =
          TrendOfCounted(axis, total, {kLeastBytesInFewRises, LimitsFor(axis).least_span});
      if (trend.outcome != Outcome::kLevel && trend.bytes >= kLeastBytesInFewRises &&
          !GrowsWithThePool(axis, trend))
        trends_.doubts.push_back({&axis, nullptr, &total, trend});
    }
  }

  // Early loads can coincide with a cache that the invokes fill.
  bool IsFromLoads(const AccountTrend& per_load) const {
    const AxisSeries& invokes = facts_.AxisOf(per_load.axis->model, AxisKind::kInvokes);
    const auto same = std::find_if(
        invokes.accounts.begin(), invokes.accounts.end(),
        [&](const AccountSeries& other) { return other.account == per_load.account->account; });
    if (same == invokes.accounts.end() || invokes.steady_cycles < invokes.cycles / 2) return true;
    const double share = same->series.steady_growth / per_load.trend.bytes;
    return share < 0.5 || share > 2;
  }

  // One leak shows on every axis that advances with it. This picks the axis that explains it.
  void ChooseAxis(const ByAxis& axes) {
    const auto& [per_invoke, per_load, idle] = axes;
    const auto is_found = [](const std::optional<AccountTrend>& one) {
      return one && one->trend.outcome >= Outcome::kBacklog;
    };
    if (is_found(per_invoke) && !FollowsTheInput(facts_, *per_invoke)) {
      const bool has_loads =
          trends_.interpreters || Reloads(facts_.AxisOf(per_invoke->axis->model, AxisKind::kLoads));
      if (!has_loads || GrowsBetweenLoads(*per_invoke)) return trends_.found.push_back(*per_invoke);
    }
    if (trends_.interpreters) return;
    if (is_found(per_load) && (is_found(per_invoke) || IsFromLoads(*per_load)))
      return trends_.found.push_back(*per_load);
    // The loads were too few to go by, or the growth does not follow them.
    if (is_found(per_invoke) && !per_load && !FollowsTheInput(facts_, *per_invoke))
      return trends_.found.push_back(*per_invoke);
    if (is_found(idle)) return trends_.found.push_back(*idle);
    if (per_invoke) trends_.doubts.push_back(*per_invoke);
    if (per_load && IsFromLoads(*per_load)) trends_.doubts.push_back(*per_load);
    if (idle) trends_.doubts.push_back(*idle);
  }

  const Facts& facts_;
  RunTrends trends_;
  std::map<AccountId, ByAxis> accounts_;
};

}  // namespace

bool KeepsItsPace(const TimeSeries& series, const Trend& trend) {
  constexpr int kParts = 8;
  if (trend.shape != Shape::kSteady) return true;
  const double seconds = (trend.to - trend.from) / kParts;
  // Few blocks fall unevenly into the parts.
  const double slack = trend.blocks >= 1 ? kParts / trend.blocks : 0;
  for (int part = 0; part < kParts; ++part) {
    const double begin = trend.from + part * seconds;
    const double share =
        (series.At(begin + seconds).low - series.At(begin).low) / (trend.bytes / kParts);
    if (share < kLeastIdlePace - slack || share > kMostIdlePace + slack) return false;
  }
  return true;
}

TimeSeries WithoutExit(const Facts& facts, TimeSeries series) {
  std::vector<Window>& windows = series.windows;
  if (facts.ended != Ending::kExit || windows.empty()) return series;
  const auto exit_windows = std::clamp<int64_t>(
      RoundedUp(std::max(kExitSeconds, series.span * kLeastRunShare) / series.window_span), 1,
      std::ssize(windows));
  windows.erase(
      std::ranges::max_element(windows.end() - exit_windows, windows.end(), {}, &Window::low) + 1,
      windows.end());
  series.span = std::min(series.span, static_cast<double>(windows.size()) * series.window_span);
  series.latest = windows.back().low;
  return series;
}

double IdleInterpretersOf(const Facts& facts, double alive) {
  const double last_load = facts.AxisOf(-1, AxisKind::kLoads).last_seconds;
  for (const AxisSeries& axis : facts.axes) {
    if (axis.last_seconds >= last_load) alive -= axis[Series::kUsedInterpreters].latest;
  }
  return alive;
}

RunTrends FindRunTrends(const Facts& facts) { return RunTrendFinder(facts).Run(); }

Fit FitOf(const AccountTrend& one) {
  const Trend& trend = one.trend;
  return {one.axis->kind, *one.series, trend.from, trend.to, trend.from_bytes, trend.rate};
}

}  // namespace tfmon::report::leaks
