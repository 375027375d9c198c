// A level over a whole run, decoded from a capture's history. Figures are doubles, so that those
// of a damaged file cannot overflow.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "buffer/format/history.h"

namespace tfmon::report {

// Rounds to the nearest integer, and keeps that far from overflowing.
inline int64_t Rounded(double value) {
  constexpr double kLargest = 1e18;
  return value == value ? static_cast<int64_t>(
                              std::clamp(value + (value < 0 ? -0.5 : 0.5), -kLargest, kLargest))
                        : 0;
}

// std::ceil would make every host load libm.
inline int64_t RoundedUp(double value) {
  const int64_t nearest = Rounded(value);
  return static_cast<double>(nearest) < value ? nearest + 1 : nearest;
}

struct Window {
  double low = 0;
  double high = 0;
  double blocks = 0;  // The live blocks when the level was lowest.
};

struct TimeSeries {
  std::vector<Window> windows;  // Empty if it never changed.
  double window_span = 1;       // In cycles, or in seconds of idle time.
  double span = 0;              // The whole run, in which the last window may be short.
  double latest = 0;
  double steady_growth = 0;  // Between invokes that had no load or unload between them.

  // The window that a cycle or a time lies in, or the nearest. There must be one.
  const Window& At(double place) const {
    return windows[std::clamp<int64_t>(Rounded(place / window_span), 0, std::ssize(windows) - 1)];
  }
  double Highest() const {
    double highest = latest;
    for (const Window& window : windows) highest = std::max(highest, window.high);
    return highest;
  }
};

// `unit` is the cycles or seconds in one position.
inline TimeSeries TimeSeriesOf(const History& history, double unit) {
  TimeSeries series{.window_span = unit * static_cast<double>(uint64_t{1} << history.shift),
                    .span = unit * static_cast<double>(history.position + 1),
                    .latest = static_cast<double>(history.latest_bytes),
                    .steady_growth = static_cast<double>(history.steady_growth)};
  series.windows.reserve(History::kWindows);
  for (size_t window = 0; window <= history.position >> history.shift; ++window) {
    const size_t place = history.PlaceOf(window);
    series.windows.push_back({static_cast<double>(history.lows[place]),
                              static_cast<double>(history.highs[place]),
                              static_cast<double>(static_cast<int32_t>(history.blocks[place]))});
  }
  return series;
}

// A site whose level rose while its account grew.
struct GrowingSite {
  std::optional<size_t> index;   // In Facts::sites, which lack threads' stacks and old samples.
  std::vector<uint64_t> frames;  // Innermost first.
  TimeSeries series;             // An estimate. Those that have no index have none.
  double known_from = 0;         // Before this, the series only repeats its level.
  double kept_bytes = 0;         // With no series, this stands for its growth.
  double share_left = 1;         // Of its growth, when the capture was read.
  bool is_in_invokes = false;
  bool is_once_per_thread = false;  // Each of many blocks came from another thread.
};

struct AccountSeries {
  AccountId account = 0;
  size_t owner = 0;
  AccountKind kind = AccountKind::kHeap;
  TimeSeries series;
  double final_bytes = 0;   // When the capture was read.
  double steady_bytes = 0;  // Allocated in steady invokes.
  double stack_bytes = 0;   // The size of one thread's stack.
  std::vector<GrowingSite> sites;
};

struct AxisSeries {
  int model = -1;  // -1: the process's.
  AxisKind kind = AxisKind::kInvokes;
  double cycles = 0;         // Outside pauses.
  double steady_cycles = 0;  // Those that steady_growth is over.
  double seconds = 0;        // From its first cycle to its last, less the pauses.
  double last_seconds = 0;   // When its last cycle was, since the process's start.
  std::array<TimeSeries, kSeriesCount> series;
  std::vector<AccountSeries> accounts;  // Only those whose level changed.

  const TimeSeries& operator[](Series which) const { return series[static_cast<size_t>(which)]; }
};

}  // namespace tfmon::report
