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
    policy_.Keep(*header_, sketch, 0, 1000);
    return true;
  }

  std::unique_ptr<Header> header_ = std::make_unique<Header>();
  SamplingPolicy policy_;
};

TEST_F(SamplingPolicyTest, WhatEndingInterpretersFreeIsRetainedOnlyIfTheProgramGoesOn) {
  Breakdown emptied{.rss_bytes = 200 << 20, .moment = Moment::kInterpreterEnding};
  emptied[Part::kAllocatorFree].resident = 150 << 20;
  policy_.Keep(*header_, emptied, 0, 1000);
  EXPECT_EQ(header_->most_retained.Get().moment, Moment::kNever);
  emptied.moment = Moment::kInterpreterStarting;
  ASSERT_TRUE(policy_.IsWorthABreakdown(*header_, emptied, true, 0));
  policy_.Keep(*header_, emptied, 0, 1000);
  EXPECT_EQ(header_->most_retained.Get()[Part::kAllocatorFree].resident, 150 << 20);
}

TEST_F(SamplingPolicyTest, GrowthCostsFewBreakdownsAndTheLastIsNearThePeak) {
  int taken = 0;
  for (int64_t megabytes = 10; megabytes <= 10'000; ++megabytes)
    taken += Offer(Moment::kInvokeEnded, megabytes) ? 1 : 0;
  // 1.1 to the power of 73 is 1,000.
  EXPECT_LE(taken, 73);
  EXPECT_GE(header_->near_peak.Get().rss_bytes, int64_t{9000} << 20);
}

TEST_F(SamplingPolicyTest, AMomentWithAnInterpreterIsKeptOverALargerOneWithout) {
  EXPECT_TRUE(Offer(Moment::kInvokeEnded, 50));
  EXPECT_TRUE(Offer(Moment::kExit, 500, 0));
  EXPECT_EQ(header_->near_peak.Get().rss_bytes, 50 << 20);
  EXPECT_EQ(header_->latest.Get().rss_bytes, 500 << 20);
}

TEST_F(SamplingPolicyTest, ASlowReadingIsRepeatedRarely) {
  policy_.OnUsageRead(0, 1'000'000);
  EXPECT_FALSE(policy_.IsUsageDue(400'000'000));
  EXPECT_TRUE(policy_.IsUsageDue(600'000'000));
}

}  // namespace
}  // namespace tfmon
