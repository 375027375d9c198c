#include "buffer/record/timeline_pace.h"

#include <gtest/gtest.h>

namespace tfmon {
namespace {

constexpr uint64_t kSecond = 1'000'000'000;

// Ten invokes a second, of ten events each. Returns how many events were written by the end.
uint64_t EventsOfAService(uint64_t seconds, int64_t leak_per_invoke) {
  TimelinePace pace;
  pace.Start(kSecond);
  uint64_t events = 0;
  for (uint64_t invoke = 0; invoke < 10 * seconds; ++invoke) {
    pace.OnPeak(100'000'000 + leak_per_invoke * static_cast<int64_t>(invoke), events);
    pace.OnTime(kSecond + invoke * kSecond / 10, events);
    if (pace.Allows(events)) events += 10;
  }
  return events;
}

TEST(TimelinePaceTest, AShortRunKeepsEveryEvent) { EXPECT_EQ(EventsOfAService(30, 0), 3000U); }

// The pace is there to spare the disk, and to keep the run-up to a kill.
TEST(TimelinePaceTest, ASteadyServiceWritesLittleInADayButNeverFallsSilent) {
  constexpr uint64_t kEventBytes = 64;
  EXPECT_LT(EventsOfAService(86'400, 0) * kEventBytes, 2'000'000U);
  for (uint64_t seconds = 60; seconds < 3600; seconds += 600)
    EXPECT_GT(EventsOfAService(seconds + 600, 0), EventsOfAService(seconds, 0)) << seconds;
}

TEST(TimelinePaceTest, EachDoublingOfThePeakAddsTheSameFewEvents) {
  constexpr int64_t kLeakThatDoubles = 100'000'000 / 36'000;
  const auto added = [](int64_t leak) {
    return static_cast<double>(EventsOfAService(3600, leak) - EventsOfAService(3600, 0));
  };
  EXPECT_GT(added(kLeakThatDoubles), 5000);
  EXPECT_NEAR(added(3 * kLeakThatDoubles) / added(kLeakThatDoubles), 2, 0.2);
}

}  // namespace
}  // namespace tfmon
