// The sampler's estimates over many seeds, against the bytes that were really drawn.
#include "buffer/record/block_sampler.h"

#include <cmath>

#include "tests/unit/core/recorder_fixture.h"

namespace tfmon {
namespace {

class BlockSamplerTest : public RecorderTest {
 protected:
  static constexpr std::array<uint64_t, 5> kSizes = {24, 700, 4000, 30'000, 300'000};

  // Draws the sizes by turns, so that a sampler with a period would favour some.
  std::array<double, kSizes.size()> WeightsOf(uint64_t seed, int rounds, bool grows) {
    const auto sampler = std::make_unique<BlockSampler>();
    sampler->Start(seed);
    ThreadSampling thread;
    std::array<double, kSizes.size()> weights{};
    for (int round = 0; round < rounds; ++round) {
      const bool is_growing = grows && round >= rounds / 3;
      recorder_.storage.account(kApplicationAccount).site.is_growing = is_growing ? 1 : 0;
      sampler->CatchUp(thread,
                       is_growing ? GrowthCounts{static_cast<uint32_t>(round), 1} : GrowthCounts{},
                       int64_t{round} * 1000);
      for (size_t index = 0; index < kSizes.size(); ++index) {
        const auto drawn =
            sampler->Draw(thread, recorder_.storage, kApplicationAccount, kSizes[index]);
        if (!drawn) continue;
        weights[index] += 1 << WeightShiftOf(*drawn);
        if (round % 2 == 0) sampler->OnSampleFreed(kSizes[index]);
      }
    }
    return weights;
  }
};

TEST_F(BlockSamplerTest, EstimatesAreUnbiasedWhileTheRateChanges) {
  constexpr int kSeeds = 200;
  constexpr int kRounds = 3000;
  for (const bool grows : {false, true}) {
    std::array<double, kSizes.size()> sums{};
    for (int seed = 0; seed < kSeeds; ++seed) {
      const auto weights = WeightsOf(seed, kRounds, grows);
      for (size_t index = 0; index < sums.size(); ++index) sums[index] += weights[index];
    }
    for (size_t index = 0; index < sums.size(); ++index) {
      const double blocks = double{kSeeds} * kRounds;
      const uint64_t one_in = BlockSampler::kLargeBytes / kSizes[index];
      const double variance = blocks * static_cast<double>(one_in);
      EXPECT_NEAR(sums[index], blocks, 4 * std::sqrt(variance)) << kSizes[index];
    }
  }
}

TEST_F(BlockSamplerTest, GrowthInEverySizeTakesFewStacksInAnyOneInvoke) {
  const AccountId op = recorder_.catalog.HeapAccount(Op(0));
  recorder_.storage.account(op).site.is_growing = 1;
  BlockSampler& sampler = recorder_.sampler;
  sampler.Start(1);
  ThreadSampling thread;
  int in_later_invokes = 0;
  for (uint32_t invoke = 1; invoke <= 100; ++invoke) {
    sampler.CatchUp(thread, {invoke, 1}, 0);
    int samples = 0;
    for (uint64_t block = 0; block < 2000; ++block)
      samples += sampler.Draw(thread, recorder_.storage, op, 1 + block % 128) ? 1 : 0;
    EXPECT_LT(samples, 150) << invoke;
    in_later_invokes += invoke > 50 ? samples : 0;
    ++recorder_.header().cycles.invokes;
  }
  // The budget is 4 for an invoke and 2 for its blocks. One more comes from their sizes alone.
  EXPECT_NEAR(in_later_invokes / 50.0, 6.5, 1.5);
}

TEST_F(BlockSamplerTest, AWarmUpThatHasEndedKeepsNoBlocksOffTheHotPath) {
  BlockSampler& sampler = recorder_.sampler;
  sampler.Start(1);
  const auto candidates_in_a_million = [&](ThreadSampling& thread, bool keeps_rising) {
    int candidates = 0;
    for (uint32_t block = 0; block < 1'000'000; ++block) {
      if (block % 1000 == 0) sampler.CatchUp(thread, {keeps_rising ? block + 2 : 1, 1}, 0);
      candidates += thread.until_candidate <= 0 ? 1 : 0;
      sampler.Draw(thread, recorder_.storage, kApplicationAccount, 16);
    }
    return candidates;
  };
  ThreadSampling thread;
  candidates_in_a_million(thread, false);
  EXPECT_LT(candidates_in_a_million(thread, false), 100);
  EXPECT_GT(candidates_in_a_million(thread, true), 20'000);
}

TEST_F(BlockSamplerTest, AnOpsSmallBlocksAreNotSampledUntilItGrows) {
  const AccountId op = recorder_.catalog.HeapAccount(Op(0));
  BlockSampler& sampler = recorder_.sampler;
  ThreadSampling thread;
  EXPECT_FALSE(sampler.Draw(thread, recorder_.storage, op, BlockSampler::kLargeBytes));
  sampler.Start(1);
  EXPECT_EQ(sampler.Draw(thread, recorder_.storage, op, BlockSampler::kLargeBytes),
            Sampling::kLarge);
  EXPECT_FALSE(sampler.Draw(thread, recorder_.storage, op, BlockSampler::kLargeBytes - 1));
  recorder_.storage.account(op).site.is_growing = 1;
  EXPECT_EQ(sampler.Draw(thread, recorder_.storage, op, 5000), DrawnWithShift(0));
}

}  // namespace
}  // namespace tfmon
