#include "shim/rss/sampling_policy.h"

#include <gtest/gtest.h>

#include <memory>

namespace tfmon {
namespace {

class SamplingPolicyTest : public testing::Test {
 protected:
  // At one instant, so that nothing falls due by the clock. Returns whether a breakdown was taken.
  bool Offer(Moment moment, int64_t megabytes, uint32_t interpreters = 1) {
    const Breakdown sketch{.invokes = 1,
                           .rss_bytes = megabytes << 20,
                           .live_bytes = megabytes << 20,
                           .live_interpreters = interpreters,
                           .moment = moment};
    if (!policy_.IsWorthABreakdown(*header_, sketch, true, 0)) return false;
    policy_.Keep(*header_, sketch, 0);
    return true;
  }

  std::unique_ptr<Header> header_ = std::make_unique<Header>();
  SamplingPolicy policy_;
};

TEST_F(SamplingPolicyTest, WhatEndingInterpretersFreeIsRetainedOnlyIfTheProgramGoesOn) {
  Breakdown emptied{.rss_bytes = 200 << 20, .moment = Moment::kInterpreterEnding};
  emptied[Part::kAllocatorFree].resident = 150 << 20;
  policy_.Keep(*header_, emptied, 0);
  EXPECT_EQ(header_->most_retained.Get().moment, Moment::kNever);
  emptied.moment = Moment::kInterpreterStarting;
  ASSERT_TRUE(policy_.IsWorthABreakdown(*header_, emptied, true, 0));
  policy_.Keep(*header_, emptied, 0);
  EXPECT_EQ(header_->most_retained.Get()[Part::kAllocatorFree].resident, 150 << 20);
}

TEST_F(SamplingPolicyTest, GrowthCostsFewBreakdownsAndTheLastIsNearThePeak) {
  int taken = 0;
  for (int64_t megabytes = 10; megabytes <= 10'000; ++megabytes)
    taken += Offer(Moment::kInvokeEnded, megabytes) ? 1 : 0;
  // 1.01 to the power of 695 is 1,000.
  EXPECT_LE(taken, 695);
  EXPECT_GE(header_->near_peak.Get().rss_bytes, int64_t{9890} << 20);
}

TEST_F(SamplingPolicyTest, AMomentWithAnInterpreterIsKeptOverALargerOneWithout) {
  EXPECT_TRUE(Offer(Moment::kInvokeEnded, 50));
  EXPECT_TRUE(Offer(Moment::kExit, 500, 0));
  EXPECT_EQ(header_->near_peak.Get().rss_bytes, 50 << 20);
  EXPECT_EQ(header_->latest.Get().rss_bytes, 500 << 20);
}

TEST_F(SamplingPolicyTest, ScansTakeAHundredthOfTheTime) {
  constexpr uint64_t kMillisecond = 1'000'000;
  int scans = 0;
  for (uint64_t now = 0; now < 100'000 * kMillisecond; now += kMillisecond) {
    if (!policy_.CanAffordScan(now)) continue;
    policy_.OnScanWork(now, 10 * kMillisecond);
    ++scans;
  }
  EXPECT_NEAR(scans, 100, 3);
}

TEST_F(SamplingPolicyTest, AMeasurementReplacesAnEstimateOfTheSameSize) {
  Breakdown breakdown{
      .invokes = 1, .rss_bytes = 100 << 20, .live_interpreters = 1, .moment = Moment::kInvokeEnded};
  for (const int64_t estimated : {20 << 20, 0, 20 << 20}) {
    breakdown.estimated_bytes.Set(estimated);
    policy_.Keep(*header_, breakdown, 0);
  }
  EXPECT_EQ(header_->near_peak.Get().estimated_bytes.Get(), 0);
}

}  // namespace
}  // namespace tfmon
