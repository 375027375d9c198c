// Reads the footprint's figures and its series.
#include <memory>

#include "buffer/history/windows.h"
#include "report/read/parts.h"

namespace tfmon::report {
namespace {

template <class Enumeration>
Enumeration KnownOrFirst(const OptionalInt& stored, int count) {
  const int64_t value = stored.Get().value_or(0);
  return static_cast<Enumeration>(value >= 0 && value < count ? value : 0);
}

// The series of invokes has a reading only in every other window.
void MergeWindowPairs(TimeSeries& series) {
  std::vector<Window>& windows = series.windows;
  if (windows.size() <= History::kWindows / 2) return;
  for (size_t first = 0; first < windows.size(); first += 2) {
    const Window one = windows[first];
    const Window other = windows[std::min(first + 1, windows.size() - 1)];
    windows[first / 2] = other.low < one.low ? other : one;
    windows[first / 2].high = std::max(one.high, other.high);
  }
  windows.resize((windows.size() + 1) / 2);
  series.window_span *= 2;
}

TimeSeries ReadKernelSeries(Snapshot& snapshot, Table table, size_t index, double unit) {
  if (index >= snapshot.Available(table)) return {};
  const std::unique_ptr<History> history = CopyHistory(snapshot, table, index);
  if (!IsSound(*history, 0)) snapshot.is_damaged = true;
  if (!IsSound(*history, 0) || (history->position == 0 && history->latest_bytes == 0)) return {};
  TimeSeries series = TimeSeriesOf(*history, unit);
  for (Window& window : series.windows) window.blocks *= 1024;
  return series;
}

TimeSeries ReadFootprintSeries(Snapshot& snapshot, FootprintSeries which, double unit) {
  return ReadKernelSeries(snapshot, Table::kFootprints, static_cast<size_t>(which), unit);
}

// After a kill, `tfmon run` adds the kernel's highest RSS. What no reading saw of that is taken to
// be in the footprint.
std::optional<int64_t> HighestFootprintOf(const Process& process, const Facts& facts) {
  const std::optional<int64_t> seen = process.highest_footprint_bytes.Get();
  if (!seen) {
    const std::optional<int64_t> anonymous = facts.highest.seen_anonymous_bytes;
    if (!anonymous) return std::nullopt;
    return ClampedSize(*anonymous) +
           ClampedSize(facts.beyond_rss.highest_shared_file_bytes.value_or(0));
  }
  const int64_t highest_rss = ClampedSize(process.highest_rss_bytes.Get().value_or(0));
  if (highest_rss <= process.high_water_bytes.Get()) return ClampedSize(*seen);
  return std::max(ClampedSize(*seen),
                  highest_rss - ClampedSize(process.droppable_bytes.Get().value_or(0)));
}

}  // namespace

void ReadFootprint(Snapshot& snapshot, Facts& facts) {
  const Header& header = snapshot.header;
  Footprint& footprint = facts.footprint;
  footprint.bytes = HighestFootprintOf(header, facts);
  footprint.latest_bytes = header.footprint_bytes.Get();
  footprint.is_measured = header.highest_footprint_bytes.Get().has_value();
  footprint.common_bytes = ClampedSize(header.common_bytes.Get().value_or(0));
  footprint.tmpfs_bytes = ClampedSize(std::max(header.highest_written_tmpfs_bytes.Get().value_or(0),
                                               header.highest_shared_file_bytes.Get().value_or(0)));
  footprint.tmpfs_folder = snapshot.Copy(header.tmpfs_folder.Get().value_or(0));
  footprint.growth_place = KnownOrFirst<GrowthPlace>(header.growth_place, kGrowthPlaceCount);
  footprint.managed_heap = KnownOrFirst<ManagedHeap>(header.managed_heap, kManagedHeapCount);

  using enum FootprintSeries;
  const double seconds = TimeScale(header).SecondsInAPosition();
  footprint.over_invokes = ReadFootprintSeries(snapshot, kOverInvokes, 1);
  MergeWindowPairs(footprint.over_invokes);
  footprint.over_time = ReadFootprintSeries(snapshot, kOverTime, seconds);
  footprint.own_over_time = ReadFootprintSeries(snapshot, kOwnOverTime, seconds);
  footprint.rss_over_time = ReadKernelSeries(snapshot, Table::kRss, 0, seconds);
  if (footprint.own_over_time.windows.empty()) footprint.own_over_time = footprint.over_time;
  if (!footprint.over_time.windows.empty())
    facts.seconds =
        std::max(facts.seconds, facts.ancestry.born_seconds + footprint.over_time.span - seconds);
}

}  // namespace tfmon::report
