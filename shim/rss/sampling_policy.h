// Decides when each reading is worth its cost, and which breakdowns the capture keeps. The size
// from statm takes microseconds, an estimate of the breakdown some tens, and a scan grows with the
// process. Times are in nanoseconds, unless they say ticks.
#pragma once

#include <cstdint>

#include "buffer/format/layout.h"
#include "buffer/os/sync.h"

namespace tfmon {

// Exit and a dump are measured whole, however long that takes.
inline bool NeedsWholeScan(Moment moment) {
  return moment == Moment::kExit || moment == Moment::kRequested;
}

inline bool IsLoadOrEnd(Moment moment) {
  return moment == Moment::kInterpreterStarting || moment == Moment::kModelFound ||
         moment == Moment::kInterpreterEnding;
}

// One thread at a time may use it, except for IsReadingDue. A sketch is a Breakdown without its
// parts.
class SamplingPolicy {
 public:
  template <class Clock>
  bool IsReadingDue(Moment moment, const Level& level, const Clock& clock) const {
    return HasChanged(moment, level) || clock.Ticks() >= Load(next_reading_ticks_);
  }
  void OnReading(Moment moment, const Level& level);
  // With `has_scan_work`, each invoke and large block gets a reading, whatever the time.
  void ReadAgainAt(uint64_t ticks, bool has_scan_work) {
    Store(next_reading_ticks_, ticks);
    Store(has_scan_work_, has_scan_work);
  }

  // `is_active` says that the process has used TFLite or tfmon.h.
  bool IsWorthABreakdown(Header& header, const Breakdown& sketch, bool is_active, uint64_t now);
  static bool WouldBeNearestPeak(const Header& header, Breakdown breakdown);
  void Keep(Header& header, const Breakdown& breakdown, uint64_t now);

  // Scans may take a hundredth of the time, beyond an allowance that serves a program's start.
  bool CanAffordScan(uint64_t now) const {
    return scan_debt_ends_ <= now + kScanAllowance * kTimePerScanTime;
  }
  // A load or an end also scans each time that the RSS, or its part outside blocks, is a twentieth
  // higher than ever before. This is true once for each such rise.
  bool IsNewHigh(const Breakdown& sketch);
  void OnScanWork(uint64_t now, int64_t nanoseconds);

 private:
  static constexpr uint64_t kTimePerScanTime = 100;
  static constexpr uint64_t kScanAllowance = 20'000'000;

  bool HasChanged(Moment moment, const Level& level) const;
  void ForgetPastRetention(Header& header, const Breakdown& sketch);
  bool WouldTellMore(const Header& header, const Breakdown& sketch, bool is_active,
                     uint64_t now) const;

  uint64_t next_reading_ticks_ = 0;
  int64_t live_at_reading_ = 0;
  int64_t peak_at_reading_ = 0;
  int invokes_to_read_ = 0;
  bool has_scan_work_ = false;
  bool reads_next_end_ = false;
  uint64_t next_latest_ = 0;
  uint64_t scan_debt_ends_ = 0;
  int64_t highest_scanned_rss_ = 0;
  int64_t highest_scanned_not_live_ = 0;
  int64_t most_rss_not_live_ = 0;
  int64_t rss_at_latest_ = 0;
};

}  // namespace tfmon
