// Decides when each of three readings is worth its cost, and which breakdowns the capture keeps.
// Each is dearer than the last: the RSS (microseconds), a MemoryUsage (it walks glibc's free lists)
// and the breakdown (it reads smaps). Times are in nanoseconds, unless they say ticks.
#pragma once

#include <cstdint>

#include "buffer/format/layout.h"
#include "buffer/os/sync.h"

namespace tfmon {

// One thread at a time, except for IsWorthALook. A sketch is a Breakdown without its parts.
class SamplingPolicy {
 public:
  template <class Clock>
  bool IsWorthALook(Moment moment, const Level& level, const Clock& clock) const {
    return HasChanged(moment, level) || clock.Ticks() >= Load(next_look_ticks_);
  }
  void OnLook(Moment moment, const Level& level);
  void LookAgainAt(uint64_t ticks) { Store(next_look_ticks_, ticks); }

  bool IsUsageDue(uint64_t now) const { return now >= next_usage_; }
  void OnUsageRead(uint64_t start, uint64_t end);

  // `is_active`: the process has used TFLite or tfmon.h.
  bool IsWorthABreakdown(Header& header, const Breakdown& sketch, bool is_active, uint64_t now);
  void Keep(Header& header, const Breakdown& breakdown, uint64_t start, uint64_t end);

 private:
  bool HasChanged(Moment moment, const Level& level) const;
  void ForgetPastRetention(Header& header, const Breakdown& sketch);
  bool WouldTellMore(const Header& header, const Breakdown& sketch, bool is_active,
                     uint64_t now) const;

  uint64_t next_look_ticks_ = 0;
  int64_t live_at_look_ = 0;
  int64_t peak_at_look_ = 0;
  int invokes_to_look_at_ = 0;
  uint64_t next_usage_ = 0;
  uint64_t next_latest_ = 0;
  uint64_t next_refinement_ = 0;
  int64_t most_rss_not_live_ = 0;
  int64_t rss_at_latest_ = 0;
};

}  // namespace tfmon
