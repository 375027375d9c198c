#include "buffer/history/windows.h"

#include "buffer/os/sync.h"

namespace tfmon {
namespace {

void Open(History& history, size_t window, Reading reading) {
  const size_t place = history.PlaceOf(window);
  history.lows[place] = history.highs[place] = reading.bytes;
  history.blocks[place] = reading.blocks;
}

void Widen(History& history, size_t window, Reading reading) {
  const size_t place = history.PlaceOf(window);
  history.highs[place] = std::max(history.highs[place], reading.bytes);
  if (reading.bytes >= history.lows[place]) return;
  history.lows[place] = reading.bytes;
  history.blocks[place] = reading.blocks;
}

void MergePairs(History& history) {
  for (size_t second = 1; second <= history.position >> history.shift; second += 2) {
    const size_t place = history.PlaceOf(second);
    Widen(history, second - 1, {history.lows[place], history.blocks[place]});
    Widen(history, second - 1, {history.highs[place], 0});
  }
  Store(history.shift, history.shift + 1, __ATOMIC_RELEASE);
  KeepOrder();
}

void MoveTo(History& history, uint64_t position, Reading reading) {
  history.latest_bytes = reading.bytes;
  history.latest_blocks = reading.blocks;
  Store(history.position, position, __ATOMIC_RELEASE);
}

}  // namespace

void Restart(History& history, Reading first) {
  Open(history, 0, first);
  MoveTo(history, 0, first);
  history.shift = 0;
  history.steady_growth = 0;
  history.risen_at = history.sites_read_at = 0;
  ++history.restarts;
}

void AddReading(History& history, uint64_t position, Reading reading) {
  while (history.shift < History::ShiftAt(position)) MergePairs(history);
  const size_t open = history.position >> history.shift;
  const size_t window = position >> history.shift;
  for (size_t skipped = open + 1; skipped < window; ++skipped) {
    Open(history, skipped, {history.latest_bytes, history.latest_blocks});
  }
  (window == open ? Widen : Open)(history, window, reading);
  MoveTo(history, position, reading);
}

}  // namespace tfmon
