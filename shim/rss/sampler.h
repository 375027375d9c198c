// Takes the readings of the whole process, at the moments that its policy chooses.
//
// Every reading starts from the kernel's counters, which cost the same in any process. A breakdown
// is an estimate from those, the accounts and the latest scan. A scan advances by a bounded step at
// the end of an invoke or at a large block, and by a longer one at a load or an interpreter's end.
// Only an exit and a dump read smaps, and take as long as that needs.
#pragma once

#include "buffer/format/breakdown.h"
#include "buffer/os/sync.h"
#include "shim/rss/sampling_policy.h"

namespace tfmon {

class Sampler {
 public:
  // The thread must be inside tfmon, and hold no lock.
  void OnMoment(Moment moment);
  // As OnMoment, but a signal handler may call these two.
  void OnMappingChange(size_t bytes);
  void OnSharedMapping(size_t bytes, int file);
  // At _exit, once tfmon's locks are known to come free.
  void OnAbruptEnd();
  // Forgets the parent's readings, which are not this process's.
  void AfterForkInChild(Header& process);

  Mutex<LockRank::kSampler>& mutex() { return mutex_; }

 private:
  class Readings;

  template <class Use>
  void WithReadings(Use use);
  bool HasBecomeWorthACapture(Moment moment);
  // Returns true if the footprint has grown enough to be worth a whole reading.
  bool ReadFootprintAlone(Moment moment);

  Mutex<LockRank::kSampler> mutex_;
  SamplingPolicy policy_;
  Readings* readings_ = nullptr;  // Made at the first reading.
  uint64_t described_models_ = 0;
  int64_t mapped_since_measuring_ = 0;
  // For a process that has no capture yet.
  alignas(8) uint64_t next_look_ticks_ = 0;
  alignas(8) int64_t live_bytes_at_look_ = 0;
};

[[gnu::visibility("hidden")]] extern constinit Sampler g_sampler;

}  // namespace tfmon
