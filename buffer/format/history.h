// How levels moved over a whole run, in constant space: the lowest and highest reading in each of
// 128 windows, which merge in pairs as the run grows.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "buffer/format/records.h"

namespace tfmon {

// What an axis follows besides its accounts. The process's axes have them all.
enum class Series : uint32_t {
  kTotal,             // The live bytes of the three allocators.
  kInterpreters,      // Alive.
  kUsedInterpreters,  // Of a model's: invoked since the process last built one.
  kDelegates,         // Alive, of those that the program has made and applied.
  kReplaced,          // The bytes freed so far, outside pauses, of blocks that were not counted.
  kAccount,
};
inline constexpr size_t kSeriesCount = 5;

// The moments at which a set of accounts is read. Ops go by their model's axes, and other owners by
// the process's. Nothing is read or counted during a pause.
struct Axis {
  uint64_t cycles;         // Counted invokes or loads.
  uint64_t readings;       // 0: nothing below holds.
  uint64_t position;       // Of the latest reading: a cycle's number from 0, or a time.
  uint64_t first_ticks;    // Moved forward by the time in pauses.
  uint64_t last_ticks;     // Of the latest reading. For loads, of the latest load.
  uint64_t steady_cycles;  // Invokes between readings that had no load or unload between them.
  std::array<Track, kSeriesCount> series;

  // For the writer alone, but for the stamp of the idle time.
  uint64_t next_reading;
  uint64_t stamp;  // The activity at the latest reading, or when the idle time began.
  AccountId first_account;
  uint32_t account_count;
  uint32_t most_interpreters;
  uint16_t is_filling;  // None has ended since there were that many.
  uint16_t was_paused;
};

// A position in idle time is 2 to this power ticks.
inline constexpr int kIdleTickShift = 18;

// The place in the table of axes. A model has no idle time.
constexpr uint32_t AxisIndexOf(ModelId model, AxisKind kind) {
  return (model == kNoModel ? 0 : kAxisKindCount + 2 * model) + static_cast<uint32_t>(kind);
}

// Idle time begins again when this changes. It runs on through the first few invokes, which are too
// few to be judged by.
constexpr uint64_t IdleStampOf(uint64_t counted_invokes, uint64_t interpreters_created) {
  if (counted_invokes == 0) return 2 * interpreters_created;
  return counted_invokes < kCyclesToJudgeLeaks ? 1 : 2 * counted_invokes + 1;
}

// It is made when a level first changes, and written only when it changes again: from `position` on
// the level has been `latest`.
struct History {
  static constexpr int kWindowBits = 7;
  static constexpr size_t kWindows = size_t{1} << kWindowBits;

  static uint32_t ShiftAt(uint64_t position) {
    return std::max<int>(static_cast<int>(std::bit_width(position)), kWindowBits) - kWindowBits;
  }
  // A merge leaves each pair in the place of its first window, so that one store of `shift`
  // completes it and a kill cannot split it.
  size_t PlaceOf(size_t window) const {
    const uint32_t turn = shift % kWindowBits;
    return (window << turn | window >> (kWindowBits - turn)) % kWindows;
  }

  uint64_t position;
  int64_t latest_bytes;
  int64_t steady_growth;  // Over the axis's steady cycles.
  uint32_t latest_blocks;
  uint32_t shift;  // A window is 2 to this power positions.
  uint32_t axis;
  Series series;
  AccountId account;
  uint32_t restarts;  // A site's history holds only while this equals its parent's.
  // These two are for the writer alone: see rising_floors.h.
  int64_t highest_floor;
  uint64_t risen_at;  // The latest position at which the floors had risen, or 0.

  std::array<int64_t, kWindows> lows;
  std::array<int64_t, kWindows> highs;
  std::array<uint32_t, kWindows> blocks;  // At the lowest reading.

  // For a site, the position from which its levels are known. For its parent, that of the latest
  // reading of the sites.
  uint64_t sites_read_at;
};

}  // namespace tfmon
