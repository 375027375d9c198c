// Takes the readings of the whole process, at the moments that its policy chooses.
#pragma once

#include <array>
#include <optional>

#include "buffer/format/breakdown.h"
#include "buffer/format/fact.h"
#include "buffer/os/sync.h"
#include "shim/rss/sampling_policy.h"
#include "shim/rss/surroundings.h"

namespace tfmon {

class Sampler {
 public:
  // The thread must be inside tfmon, and hold no lock.
  void OnMoment(Moment moment);

  // The same, but it may be in a signal handler. `file` is -1 for anonymous memory.
  void OnMapped(size_t bytes, int file);
  // The parent's readings are not this process's.
  void AfterForkInChild(Header& process);

  // Adds a MemoryUsage to the capture.
  static void RecordUsage();

  Mutex<LockRank::kSampler>& mutex() { return mutex_; }

 private:
  void Look(Moment moment);
  template <class Use>
  void WithSurroundings(Use use);
  void RecordRoom(int64_t mapped_bytes, int64_t resident_bytes, Moment moment);
  void SampleBreakdown(Breakdown breakdown, uint64_t start);

  Mutex<LockRank::kSampler> mutex_;
  SamplingPolicy policy_;
  Surroundings* surroundings_ = nullptr;
  int64_t mapped_since_measuring_ = 0;
  std::optional<std::array<int64_t, kMemoryLimitCount>> limits_;
};

[[gnu::visibility("hidden")]] extern constinit Sampler g_sampler;

}  // namespace tfmon
