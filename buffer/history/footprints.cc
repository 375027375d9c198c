#include "buffer/history/footprints.h"

#include <algorithm>

#include "buffer/history/windows.h"

namespace tfmon {
namespace {

// Not a temporary: the thread's stack may be tiny.
constexpr History kNoReadings{};

History* FootprintHistory(Storage& storage, FootprintSeries series) {
  const auto index = static_cast<size_t>(series);
  return index < storage.Count(Table::kFootprints) ? &storage.At<Table::kFootprints>(index)
                                                   : nullptr;
}

Reading WithCounted(int64_t bytes, const FootprintReading& reading) {
  return {bytes, static_cast<uint32_t>(std::max<int64_t>(reading.counted_bytes, 0) >> 10)};
}

// Pages are touched at any time between two readings, so the gap gets the higher level. A sum over
// processes then misses no moment at which they were large together.
void AddOverGap(History& history, uint64_t position, Reading now, int64_t highest_bytes) {
  if (highest_bytes > history.latest_bytes)
    AddReading(history, history.position, {highest_bytes, now.blocks});
  AddReading(history, std::max(position, history.position), now);
}

// A rise of the kernel's highest RSS shows a peak that came and went since the reading before.
void AddRss(Storage& storage, uint64_t position, const FootprintReading& reading) {
  const Reading now{reading.rss_bytes};
  const bool is_first = storage.Count(Table::kRss) == 0;
  if (is_first && storage.Append<Table::kRss>(kNoReadings) < 0) return;
  History& history = storage.At<Table::kRss>(0);
  if (is_first) Restart(history, now);
  int64_t& earlier_highest = history.highest_floor;  // This history has no other use for it.
  const bool has_risen = reading.highest_rss_bytes > earlier_highest;
  earlier_highest = reading.highest_rss_bytes;
  AddOverGap(history, position, now, std::max(now.bytes, has_risen ? earlier_highest : 0));
}

}  // namespace

void AddFootprintOverTime(Storage& storage, uint64_t ticks, const FootprintReading& reading) {
  using enum FootprintSeries;
  const Reading now = WithCounted(reading.bytes, reading);
  const Reading own = WithCounted(reading.bytes - reading.shared_bytes, reading);
  const bool is_first = FootprintHistory(storage, kOverTime) == nullptr;
  for (const FootprintSeries series : {kOverTime, kOverInvokes}) {
    if (FootprintHistory(storage, series) != nullptr) continue;
    if (storage.Append<Table::kFootprints>(kNoReadings) < 0) return;
    if (series == kOverTime) Restart(*FootprintHistory(storage, kOverTime), now);
  }
  History& whole = *FootprintHistory(storage, kOverTime);
  if (reading.shared_bytes != 0 && FootprintHistory(storage, kOwnOverTime) == nullptr &&
      storage.Append<Table::kFootprints>(whole) >= 0 && is_first)
    Restart(*FootprintHistory(storage, kOwnOverTime), own);

  const Process& process = *storage.header;
  const auto born = static_cast<uint64_t>(
      process.fork_ticks.Get().value_or(static_cast<int64_t>(process.clock_start.ticks)));
  const uint64_t position = (std::max(ticks, born) - born) >> kIdleTickShift;
  const int64_t highest_bytes = std::max(reading.bytes, reading.highest_bytes);
  AddOverGap(whole, position, now, highest_bytes);
  AddRss(storage, position, reading);
  if (History* history = FootprintHistory(storage, kOwnOverTime))
    AddOverGap(*history, position, own, highest_bytes - reading.shared_bytes);
}

void AddFootprintAfterInvoke(Storage& storage, uint64_t invoke, const FootprintReading& reading) {
  History* history = FootprintHistory(storage, FootprintSeries::kOverInvokes);
  if (history == nullptr) return;
  const Reading now = WithCounted(reading.bytes, reading);
  if (history->latest_bytes == 0) Restart(*history, now);
  AddReading(*history, std::max(invoke, history->position), now);
}

uint64_t NextInvokeToRead(uint64_t invoke) {
  return (invoke | ((uint64_t{1} << History::ShiftAt(2 * invoke)) - 1)) + 1;
}

void ForgetFootprints(Storage& storage) {
  storage.EntryOf(Table::kFootprints).count = 0;
  storage.EntryOf(Table::kRss).count = 0;
  Process& process = *storage.header;
  for (OptionalInt* own :
       {&process.footprint_bytes, &process.highest_footprint_bytes, &process.high_water_bytes,
        &process.droppable_bytes, &process.common_bytes, &process.written_tmpfs_bytes,
        &process.highest_written_tmpfs_bytes, &process.tmpfs_folder, &process.growth_place}) {
    *own = {};
  }
}

bool IsWorthACapture(int64_t own_bytes, uint64_t age_nanoseconds) {
  constexpr int64_t kLargeBytes = 32'000'000;
  // A shell or a `sleep` can last long, and stays below this.
  constexpr int64_t kLeastBytes = 2'000'000;
  constexpr uint64_t kLongNanoseconds = 2'000'000'000;
  return own_bytes >= (age_nanoseconds >= kLongNanoseconds ? kLeastBytes : kLargeBytes);
}

}  // namespace tfmon
