// The parts of ReadFacts that have files of their own. Only report/read/ includes this.
#pragma once

#include <map>
#include <memory>

#include "report/model/facts.h"
#include "report/read/snapshot.h"

namespace tfmon::report {

// Turns a capture's ticks into time since its start.
class TimeScale {
 public:
  explicit TimeScale(const Header& header) : start_(header.clock_start.ticks) {
    const ClockPoint& latest = header.clock_latest[header.clock_turn & 1];
    if (latest.ticks > start_ && latest.nanoseconds > header.clock_start.nanoseconds) {
      nanoseconds_per_tick_ =
          static_cast<double>(latest.nanoseconds - header.clock_start.nanoseconds) /
          static_cast<double>(latest.ticks - start_);
    }
  }

  int64_t Nanoseconds(uint64_t ticks) const {
    constexpr double kLongest = 1e18;
    return static_cast<int64_t>(
        std::min(kLongest, static_cast<double>(ticks) * nanoseconds_per_tick_));
  }
  int64_t SinceStart(uint64_t ticks) const {
    return ticks > start_ ? Nanoseconds(ticks - start_) : 0;
  }
  double Seconds(uint64_t ticks) const { return static_cast<double>(SinceStart(ticks)) / 1e9; }
  // Of a history over time.
  double SecondsInAPosition() const {
    return nanoseconds_per_tick_ * static_cast<double>(uint64_t{1} << kIdleTickShift) / 1e9;
  }

 private:
  uint64_t start_;
  double nanoseconds_per_tick_ = 1;
};

// Each of these needs the owners and the models to have been read.
void ReadArenas(Snapshot& snapshot, Facts& facts);       // With TFLite Micro's two tables.
void ReadMicroArenas(Snapshot& snapshot, Facts& facts);  // After ReadArenas.
void ReadLayers(Snapshot& snapshot, Facts& facts);       // With the plans and the named buffers.
// The sites that may have a history, by their heads, and the others by the accounts that they
// explain.
using GrowingSites = std::map<AccountId, GrowingSite>;
GrowingSites ReadSites(Snapshot& snapshot, Facts& facts);
// After the events, which give the time.
void ReadHistories(Snapshot& snapshot, const GrowingSites& sites, Facts& facts);

Figures FiguresOf(const Counters& counters);
// The sum keeps the largest peak of any one part.
void AddPart(Figures& sum, const Figures& part);

// The copy is on the heap, since the thread's stack may be tiny.
std::unique_ptr<History> CopyHistory(const Snapshot& snapshot, Table table, uint64_t index);
// Whether its windows can be read, also after it has been moved on to `position`.
bool IsSound(const History& history, uint64_t position);

// Empty for a breakdown that was never taken.
std::optional<RssBreakdown> DescribeBreakdown(const Header& header, const Breakdown& stored);
// Reads what only `tfmon inspect` writes, once the models and the breakdowns have been read.
void ReadSnapshotFacts(Snapshot& snapshot, Facts& facts);
// How the process ended, its highest RSS and its relatives. The breakdowns must have been read.
void ReadProcessFacts(Snapshot& snapshot, Facts& facts);
void ReadFootprint(Snapshot& snapshot, Facts& facts);  // After ReadProcessFacts.

}  // namespace tfmon::report
