// Histories hold what was read, and their time series are judged as the patterns' construction
// says.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "tests/leaks/simulation.h"
#include "tests/unit/core/recorder_fixture.h"

namespace tfmon {
namespace {

using TrendOutcome = report::leaks::Trend::Outcome;

TEST(HistoryTest, EachWindowHasTheLowestAndHighestOfItsReadingsAtAnyLength) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937_64 random(seed);
    const auto history = std::make_unique<History>();
    std::map<uint64_t, int64_t> readings = {{0, 500}};
    Restart(*history, {500});
    const uint64_t longest_gap = uint64_t{1} << seed % 30;
    for (uint64_t position = 0, left = random() % 2000; left > 0; --left) {
      position += 1 + random() % longest_gap;
      readings[position] = static_cast<int64_t>(random() % 1000);
      AddReading(*history, position, {readings[position]});
    }
    const report::TimeSeries series = report::TimeSeriesOf(*history, 1);
    ASSERT_LE(series.windows.size(), History::kWindows);
    ASSERT_GE(series.windows.size(), std::min<size_t>(readings.size(), History::kWindows / 2));
    const auto span = static_cast<uint64_t>(series.window_span);
    for (size_t index = 0; index < series.windows.size(); ++index) {
      auto first = readings.lower_bound(index * span);
      const auto end = readings.lower_bound((index + 1) * span);
      const report::Window& window = series.windows[index];
      const auto is_seen = [&](double level) {
        // A window that was skipped has the level from before it.
        return std::any_of(index == 0 ? first : std::prev(first), end, [&](const auto& reading) {
          return static_cast<double>(reading.second) == level;
        });
      };
      ASSERT_TRUE(is_seen(window.low) && is_seen(window.high)) << seed;
      for (; first != end; ++first) {
        ASSERT_LE(window.low, first->second) << seed;
        ASSERT_GE(window.high, first->second) << seed;
      }
    }
  }
}

template <class Check>
void ForEachSimulation(int seeds, bool is_any_length, Check check) {
  for (const auto set : {patterns::KnownPatterns(), patterns::LaterPatterns()}) {
    for (const patterns::Pattern& pattern : set) {
      for (int seed = 0; seed < seeds; ++seed) {
        const int64_t shortest = std::max<int64_t>(4 * pattern.fill, kCyclesToJudgeLeaks);
        const int64_t invokes = is_any_length ? shortest + shortest * seed * seed / 16 : 2000;
        SCOPED_TRACE(testing::Message()
                     << pattern.name << ", " << invokes << " invokes, seed " << seed);
        const patterns::Simulation simulation(pattern, invokes, seed);
        check(pattern, simulation, simulation.FindTrend());
      }
    }
  }
}

TEST(TrendTest, AccusesNoBoundedPatternAndPassesNoLargeLeak) {
  ForEachSimulation(10, true, [](auto& pattern, auto& simulation, const auto& trend) {
    if (!pattern.Leaks()) {
      EXPECT_NE(trend.outcome, TrendOutcome::kLeak);
    } else if (simulation.LeakedBytes() >= 1'000'000) {
      EXPECT_NE(trend.outcome, TrendOutcome::kLevel);
    }
  });
}

TEST(TrendTest, DecidesNineteenInTwentyOfEachSortAt2000Invokes) {
  std::array<int, 2> runs{};
  std::array<int, 2> right{};
  int rates = 0;
  int close_rates = 0;
  ForEachSimulation(10, false, [&](auto& pattern, auto& /*simulation*/, const auto& trend) {
    const bool is_leak = trend.outcome == TrendOutcome::kLeak;
    ++runs[pattern.Leaks()];
    right[pattern.Leaks()] += pattern.Leaks() ? is_leak : trend.outcome == TrendOutcome::kLevel;
    if (!is_leak || pattern.rate == 0) return;
    ++rates;
    close_rates += std::abs(trend.rate / pattern.rate - 1) <= 0.1;
  });
  EXPECT_GE(right[0], runs[0] * 19 / 20);
  EXPECT_GE(right[1], runs[1] * 19 / 20);
  EXPECT_GE(close_rates, rates * 19 / 20);
}

// The claim of a level time series: with a leak of twice the rate that it rules out, it is level no
// more or rules out less.
TEST(TrendTest, NeverRulesOutALeakThatIsThere) {
  ForEachSimulation(3, false, [](auto& pattern, auto& simulation, const auto& trend) {
    if (pattern.Leaks() || trend.outcome != TrendOutcome::kLevel || pattern.name == "ok_shrinking")
      return;
    const double rate = 2 * trend.ruled_out;
    report::TimeSeries series = simulation.series;
    for (size_t index = 0; index < series.windows.size(); ++index) {
      series.windows[index].low += rate * series.window_span * static_cast<double>(index);
      series.windows[index].high += rate * series.window_span * static_cast<double>(index + 1);
    }
    series.latest += rate * series.span;
    const auto with_leak = report::leaks::FindTrend(series, {.least_bytes = 4096, .least_span = 8});
    EXPECT_TRUE(with_leak.outcome != TrendOutcome::kLevel || with_leak.ruled_out >= rate);
  });
}

template <class LevelAt>
report::leaks::Trend TrendOfLevels(int64_t cycles, LevelAt level_at) {
  const auto history = std::make_unique<History>();
  Restart(*history, {level_at(0)});
  for (int64_t cycle = 0; cycle < cycles; ++cycle) AddReading(*history, cycle, {level_at(cycle)});
  return report::leaks::FindTrend(report::TimeSeriesOf(*history, 1),
                                  {.least_bytes = 256, .least_span = 8});
}

TEST(TrendTest, GivesTheFiguresOfTheManualsExample) {
  const auto trend_with = [](int64_t lost_bytes) {
    const auto history = std::make_unique<History>();
    Restart(*history, {});
    for (int64_t invoke = 0; invoke < 1024; ++invoke)
      AddReading(*history, invoke, {50'000 * (invoke % 32) + lost_bytes * invoke});
    const report::TimeSeries series = report::TimeSeriesOf(*history, 1);
    EXPECT_EQ(series.windows.at(3).low, 1'200'000 + 24 * lost_bytes);
    return report::leaks::FindTrend(series, {.least_bytes = 4096, .least_span = 8});
  };
  EXPECT_EQ(trend_with(1000).outcome, TrendOutcome::kLeak);
  EXPECT_EQ(trend_with(1000).rate, 1000);
  EXPECT_EQ(trend_with(0).outcome, TrendOutcome::kLevel);
  EXPECT_DOUBLE_EQ(trend_with(0).ruled_out, 12);
}

TEST(TrendTest, FindsALeakInTwelveCyclesWithoutItsWarmUp) {
  const auto trend =
      TrendOfLevels(12, [](int64_t cycle) { return (cycle > 1 ? 1'000'000 : 0) + 100 * cycle; });
  EXPECT_EQ(trend.outcome, TrendOutcome::kLeak);
  EXPECT_EQ(trend.rate, 100);
}

TEST(TrendTest, IsUndecidedOnGrowthThatHasJustBegunOrStoppedLate) {
  EXPECT_EQ(
      TrendOfLevels(3000, [](int64_t cycle) { return 500 * std::max<int64_t>(0, cycle - 2900); })
          .outcome,
      TrendOutcome::kUndecided);
  const auto stopped = [](int64_t cycle) { return 10'000 * std::min<int64_t>(cycle, 600); };
  const auto trend = TrendOfLevels(1000, stopped);
  ASSERT_EQ(trend.outcome, TrendOutcome::kUndecided);
  EXPECT_EQ(TrendOfLevels(report::Rounded(trend.deciding_span), stopped).outcome,
            TrendOutcome::kLevel);
}

TEST(TrendTest, AQueueThatIsWorkedOffIsABacklog) {
  const auto trend =
      TrendOfLevels(240, [](int64_t cycle) { return 400'000 * (120 - std::abs(cycle - 120)); });
  EXPECT_EQ(trend.outcome, TrendOutcome::kBacklog);
  // A window is two cycles.
  EXPECT_NEAR(trend.bytes_in_all, 400'000 * 120, 400'000);
}

using HistorianTest = RecorderTest;

TEST_F(HistorianTest, ReadsWhatAnotherThreadHasNotPublished) {
  constexpr int kInvokes = 20;
  const AccountId account = recorder_.catalog.HeapAccount(Op(1));
  ThreadRecorder worker;
  worker.TakeSlot(recorder_, 1);
  for (int invoke = 0; invoke < kInvokes; ++invoke) {
    worker.Add(recorder_, Address(invoke), {account, 40});
    const Lock lock(recorder_.ledger);
    recorder_.histories.OnInvokeEnded(0, true, false);
  }
  ASSERT_EQ(recorder_.storage.account(account).counters.live_bytes, 0);
  const report::Facts report = Read();
  const auto& accounts = report.AxisOf(0, AxisKind::kInvokes).accounts;
  ASSERT_EQ(accounts.size(), 1U);
  ASSERT_EQ(accounts[0].series.windows.size(), size_t{kInvokes});
  for (int invoke = 0; invoke < kInvokes; ++invoke)
    EXPECT_EQ(accounts[0].series.windows[invoke].low, 40 * (invoke + 1));
}

TEST_F(HistorianTest, ReadsEverFewerInvokesAndKeepsNoHistoryOfALevelThatStays) {
  constexpr uint64_t kInvokes = 1 << 18;
  recorder_.catalog.HeapAccount(Op(1));
  const Lock lock(recorder_.ledger);
  for (uint64_t invoke = 0; invoke < kInvokes; ++invoke)
    recorder_.histories.OnInvokeEnded(0, true, false);
  const Axis& axis = recorder_.storage.At<Table::kAxes>(AxisIndexOf(0, AxisKind::kInvokes));
  EXPECT_EQ(axis.cycles, kInvokes);
  // All of the first 8,192, and 64 in each of the 64 windows of every doubling.
  EXPECT_NEAR(axis.readings, 8192 + 5 * 64 * 64, 2000);
  EXPECT_EQ(recorder_.storage.Count(Table::kHistories), 0U);
}

}  // namespace
}  // namespace tfmon
