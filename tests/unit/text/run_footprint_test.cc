#include "report/cli/run_footprint.h"

#include <gtest/gtest.h>

namespace tfmon::cli {
namespace {

// One level for each second.
report::TimeSeries SeriesOf(const std::vector<double>& levels) {
  report::TimeSeries series{.span = static_cast<double>(levels.size()), .latest = levels.back()};
  for (const double level : levels) series.windows.push_back({level, level});
  return series;
}

report::Report ProcessWith(uint64_t family, const std::vector<double>& levels,
                           const std::vector<double>& own = {}) {
  report::Report report;
  report.started_unix_nanoseconds = family;
  report.footprint.over_time = SeriesOf(levels);
  report.footprint.own_over_time = SeriesOf(own.empty() ? levels : own);
  report.footprint.bytes = static_cast<int64_t>(report.footprint.over_time.Highest());
  return report;
}

TEST(FootprintOfRun, AddsLevelsThatWereHeldTogether) {
  const report::Report early = ProcessWith(1, {100, 10, 10, 10});
  const report::Report late = ProcessWith(2, {20, 70});
  EXPECT_EQ(FootprintOfRun({{{&early, 0, 4}, {&late, 2, 4}}}).bytes, 100);
  EXPECT_EQ(FootprintOfRun({{{&early, 0, 4}, {&late, 0.5, 4}}}).bytes, 120);
  EXPECT_EQ(FootprintOfRun({{{&early, 1.5, 4}, {&late, 0, 4}}}).bytes, 170);
  EXPECT_EQ(FootprintOfRun({{{&early, 2.5, 4}, {&late, 0, 2}}}).bytes, 100);
}

TEST(FootprintOfRun, CountsWhatForksInheritOnceAlsoAfterTheParentHasGone) {
  const report::Report parent = ProcessWith(1, {100});
  report::Report fork = ProcessWith(1, {105, 130}, {5, 30});
  fork.forked_from = 1;
  EXPECT_EQ(FootprintOfRun({{{&parent, 0, 9}, {&fork, 1, 9}, {&fork, 1, 9}}}).bytes, 160);
  EXPECT_EQ(FootprintOfRun({{{&parent, 0, 0.5}, {&fork, 1, 9}, {&fork, 1, 9}}}).bytes, 160);
}

TEST(FootprintOfRun, CountsSharedMemoryOnceAcrossPrograms) {
  report::Report one = ProcessWith(1, {60}, {10});
  report::Report other = ProcessWith(2, {70}, {20});
  one.footprint.common_bytes = other.footprint.common_bytes = 50;
  EXPECT_EQ(FootprintOfRun({{{&one, 0, 1}, {&other, 0, 1}}}).bytes, 80);
}

}  // namespace
}  // namespace tfmon::cli
