// Chooses the blocks that get a call stack.
//
// A block is sampled with a chance of 1 in 2^n, where n is fixed before the draw, and then stands
// for 2^n blocks. A site's estimate is therefore unbiased, however n changes during a run.
//
//   - A block of 256 KiB or more is always sampled, and a smaller one in proportion to its size.
//     Ops are told apart without a stack, so their smaller blocks are not.
//   - Once an account grows, the first blocks of each class of sizes are all sampled, and then ever
//     fewer, so the cost follows the logarithm of the run's length. A class whose samples stay gets
//     more of them than one whose samples are all freed.
//   - Those samples have a budget, which the program's own work refills. While they overdraw it,
//     all classes are sampled more thinly, so that no invoke takes many stacks.
//
// The hot path cannot afford a draw, so a block under 4 KiB is sampled in two stages. The thread
// counts down to a *candidate*: one block at a random place in each run of 2^j. Only a candidate is
// drawn, with a chance of 1 in 2^(n-j). j rises as a thread churns, and falls as the heap grows.
//
// For example, a block of 1,000 bytes has n = 8. With j = 6, one block in 64 is a candidate, and
// one in four of those is sampled. A site that holds 25.6 MB of them has about 100 samples, so its
// estimate has a standard error of 10%.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "buffer/format/tables.h"
#include "buffer/history/rising_floors.h"

namespace tfmon {

// One thread's part of the sampler. All zeros is a new thread's.
struct ThreadSampling {
  // Whether the next small block is no candidate. If it is one, it stays one until it is drawn.
  [[gnu::always_inline]] bool Passes() { return --until_candidate >= 0; }
  // For a block that was drawn too early. Its next draw has the same result.
  void PutBack(std::optional<Sampling> drawn) {
    until_candidate += drawn ? 0 : 1;
    put_back = drawn;
  }

  int32_t until_candidate = 0;
  uint32_t rest_of_run = 0;  // The blocks after the candidate.
  uint8_t shift = 0;         // The j of the present run.
  std::optional<Sampling> put_back;
  uint32_t rises = 0;
  uint64_t churn = 0;  // Its small blocks so far, halved as the heap grows.
  int64_t next_peak_bytes = 0;
  uint64_t random = 0;
};

// Threads share the counts without a lock. A race only changes a later n.
class BlockSampler {
 public:
  static constexpr uint64_t kLargeBytes = 256 << 10;
  static constexpr uint64_t kSmallLimit = 4096;

  // No block is sampled before this.
  void Start(uint64_t seed);
  bool IsOn() const { return Load(is_on_); }

  // Each block of a heap account, and each mapping, is drawn once.
  [[gnu::always_inline]] std::optional<Sampling> Draw(ThreadSampling& thread, const Tables& tables,
                                                      AccountId account, uint64_t bytes) {
    if (thread.put_back) [[unlikely]] {
      const std::optional<Sampling> drawn = std::exchange(thread.put_back, std::nullopt);
      if (bytes < kSmallLimit) return drawn;
    }
    if (bytes < kSmallLimit && thread.Passes()) return std::nullopt;
    return DrawCandidate(thread, tables, account, bytes);
  }
  void OnSampleFreed(uint64_t bytes);

  // After a thread's publication, with the ledger locked.
  void CatchUp(ThreadSampling& thread, const GrowthCounts& counts, int64_t peak_bytes) {
    if (peak_bytes >= thread.next_peak_bytes || counts.rises != thread.rises) [[unlikely]]
      FollowGrowth(thread, counts, peak_bytes);
  }

 private:
  // The blocks of growing accounts, since the latest growth began.
  struct SizeClass {
    alignas(8) uint64_t blocks;
    uint32_t samples;
    uint32_t freed_samples;
  };
  static constexpr int kClassBits = 3;  // Eight classes for each power of two.

  std::optional<Sampling> DrawCandidate(ThreadSampling& thread, const Tables& tables, AccountId id,
                                        uint64_t bytes);
  void FollowGrowth(ThreadSampling& thread, const GrowthCounts& counts, int64_t peak_bytes);
  int ThinningByBudget(const Tables& tables);
  SizeClass& ClassOf(uint64_t bytes);
  int CandidateShift(const ThreadSampling& thread) const;
  void BeginRun(ThreadSampling& thread);
  uint64_t RandomBits(ThreadSampling& thread, int count);

  bool is_on_ = false;
  GrowthCounts counts_;
  alignas(8) uint64_t seeds_ = 0;
  alignas(8) uint64_t latest_churn_ = 0;         // Of any thread.
  alignas(8) uint64_t blocks_since_growth_ = 0;  // Small ones, of any account.
  alignas(8) uint64_t blocks_at_rise_ = 0;       // Their count at the latest rise.
  alignas(8) uint64_t earned_samples_ = 0;       // When the debt was last paid off.
  alignas(8) uint64_t debt_ = 0;                 // Samples of growth beyond the budget.
  std::array<SizeClass, 16 << kClassBits> classes_{};
};

}  // namespace tfmon
