#include "buffer/record/block_sampler.h"

#include <algorithm>
#include <bit>

namespace tfmon {
namespace {

// The candidates for each doubling of a thread's blocks, and of the process's once it grows.
constexpr uint64_t kCandidatesInChurn = 32;
constexpr uint64_t kCandidatesInGrowth = 64 << 10;
// A growth such as a warm-up is over once it has rested this many times as long as it lasted.
constexpr uint64_t kRestOverGrowth = 4;
// The longest small block is sampled this often by its size, so none needs more candidates.
constexpr int kLeastCandidateShift = 6;
constexpr int kMostCandidateShift = 16;
// Each rise of the peak by this much halves a thread's churn.
constexpr int64_t kPeakStepBytes = 64 << 10;

// A class's samples for each doubling of its blocks: this many, and as many for each that stays.
constexpr uint64_t kSamplesInAClass = 16;
constexpr uint64_t kMostRewardedSamples = 128;

// The budget of growth's samples. A stack of Python's takes about as long as 50 of its blocks.
constexpr uint64_t kSamplesForACycle = 4;
constexpr uint64_t kBlocksForASample = 1024;
// Each this many samples of debt halve the chances.
constexpr uint64_t kDebtForAHalving = 16;
constexpr uint64_t kMostHalvings = 12;

int FloorLog2(uint64_t value) { return static_cast<int>(std::bit_width(value | 1)) - 1; }

}  // namespace

void BlockSampler::Start(uint64_t seed) {
  Store(seeds_, seed);
  Store(is_on_, true, __ATOMIC_RELEASE);
}

// The generator is SplitMix64. Each thread starts from a seed of its own.
uint64_t BlockSampler::RandomBits(ThreadSampling& thread, int count) {
  if (thread.random == 0)
    thread.random = __atomic_add_fetch(&seeds_, 0xD1342543DE82EF95, __ATOMIC_RELAXED);
  uint64_t mixed = thread.random += 0x9E3779B97F4A7C15;
  mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9;
  mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB;
  return (mixed ^ mixed >> 31) & ((uint64_t{1} << count) - 1);
}

BlockSampler::SizeClass& BlockSampler::ClassOf(uint64_t bytes) {
  const int shift = std::max(FloorLog2(bytes) - kClassBits, 0);
  return classes_[(static_cast<size_t>(shift) << kClassBits) + (bytes >> shift)];
}

int BlockSampler::CandidateShift(const ThreadSampling& thread) const {
  if (!IsOn()) return kMostCandidateShift;
  const int in_churn = std::clamp(FloorLog2(thread.churn / kCandidatesInChurn),
                                  kLeastCandidateShift, kMostCandidateShift);
  const uint64_t blocks = Load(blocks_since_growth_);
  const bool has_stopped =
      blocks / kRestOverGrowth > Load(blocks_at_rise_) + kCandidatesInGrowth / kRestOverGrowth;
  if (Load(counts_.growths) == 0 || has_stopped) return in_churn;
  return std::min(in_churn, FloorLog2(blocks / kCandidatesInGrowth));
}

void BlockSampler::BeginRun(ThreadSampling& thread) {
  thread.shift = CandidateShift(thread);
  const auto place = static_cast<uint32_t>(RandomBits(thread, thread.shift));
  thread.until_candidate = static_cast<int32_t>(thread.rest_of_run + place);
  thread.rest_of_run = (1U << thread.shift) - 1 - place;
}

void BlockSampler::FollowGrowth(ThreadSampling& thread, const GrowthCounts& counts,
                                int64_t peak_bytes) {
  if (counts.growths != counts_.growths) {
    Store(counts_.growths, counts.growths);
    Store(blocks_since_growth_, 0);
    for (SizeClass& size_class : classes_) Store(size_class.blocks, 0);
  }
  if (std::exchange(counts_.rises, counts.rises) != counts.rises)
    Store(blocks_at_rise_, Load(blocks_since_growth_));
  thread.rises = counts.rises;
  if (peak_bytes >= thread.next_peak_bytes) {
    if (thread.next_peak_bytes != 0) thread.churn -= thread.churn / 2;
    thread.next_peak_bytes = peak_bytes + kPeakStepBytes;
  }
  if (thread.churn == 0 || CandidateShift(thread) >= thread.shift) return;
  thread.rest_of_run = 0;
  BeginRun(thread);
}

// A budget that is not used is not saved, or it would later allow a burst.
int BlockSampler::ThinningByBudget(const Tables& tables) {
  const Axis& idle_time = tables.At<Table::kAxes>(AxisIndexOf(kNoModel, AxisKind::kIdleTime));
  const uint64_t cycles = Load(tables.header->cycles.invokes) +
                          Load(tables.header->cycles.interpreters_created) +
                          Load(idle_time.readings);
  const uint64_t earned =
      kSamplesForACycle * cycles + Load(blocks_since_growth_) / kBlocksForASample;
  uint64_t debt = Load(debt_);
  if (const uint64_t before = Load(earned_samples_); earned != before) {
    // The counts of blocks and of idle readings start again from time to time.
    if (earned > before) Store(debt_, debt -= std::min(debt, earned - before));
    Store(earned_samples_, earned);
  }
  return static_cast<int>(std::min(debt / kDebtForAHalving, kMostHalvings));
}

[[gnu::flatten]] std::optional<Sampling> BlockSampler::DrawCandidate(ThreadSampling& thread,
                                                                     const Tables& tables,
                                                                     AccountId id, uint64_t bytes) {
  int candidate_shift = 0;
  if (bytes < kSmallLimit) {
    // A new thread goes on where others have left off, and its first block may be no candidate.
    if (thread.churn == 0) {
      thread.churn = Load(latest_churn_) + 1;
      BeginRun(thread);
      if (thread.Passes()) return std::nullopt;
    }
    candidate_shift = thread.shift;
    thread.churn += uint64_t{1} << candidate_shift;
    if (candidate_shift >= kLeastCandidateShift) Store(latest_churn_, thread.churn);
    if (Load(counts_.growths) != 0)
      Store(blocks_since_growth_, Load(blocks_since_growth_) + (uint64_t{1} << candidate_shift));
    BeginRun(thread);
  }
  if (!IsOn()) return std::nullopt;
  const Account& account = tables.account(id);
  const bool is_growing = Load(account.site.is_growing) != 0;
  if (!is_growing && account.kind == AccountKind::kFileMapping) return std::nullopt;
  if (bytes >= kLargeBytes) return Sampling::kLarge;
  if (!is_growing && account.model != kNoModel) return std::nullopt;

  int shift = FloorLog2(static_cast<uint32_t>(kLargeBytes) /
                        std::max(static_cast<uint32_t>(bytes), uint32_t{1}));
  SizeClass& size_class = ClassOf(bytes);
  bool is_for_growth = false;
  if (is_growing) {
    const uint64_t blocks = Load(size_class.blocks);
    Store(size_class.blocks, blocks + (uint64_t{1} << candidate_shift));
    // Where none is freed, each sample is of the growth, and a few hundred are enough.
    const uint64_t freed = Load(size_class.freed_samples);
    const uint64_t staying = std::max<uint64_t>(Load(size_class.samples), freed) - freed;
    const uint64_t rewarded = std::min({staying, freed + kSamplesInAClass, kMostRewardedSamples});
    const int by_growth =
        FloorLog2(((blocks + 1) << ThinningByBudget(tables)) / (kSamplesInAClass * (1 + rewarded)));
    is_for_growth = by_growth < shift;
    shift = std::min(shift, by_growth);
  }
  shift = std::max(shift, candidate_shift);
  if (RandomBits(thread, shift - candidate_shift) != 0) return std::nullopt;
  if (is_growing) Store(size_class.samples, Load(size_class.samples) + 1);
  if (is_for_growth) Store(debt_, Load(debt_) + 1);
  return DrawnWithShift(shift);
}

void BlockSampler::OnSampleFreed(uint64_t bytes) {
  if (bytes >= kLargeBytes) return;
  SizeClass& size_class = ClassOf(bytes);
  if (const uint32_t freed = Load(size_class.freed_samples); freed < Load(size_class.samples))
    Store(size_class.freed_samples, freed + 1);
}

}  // namespace tfmon
