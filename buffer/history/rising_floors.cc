#include "buffer/history/rising_floors.h"

#include <algorithm>

namespace tfmon {
namespace {

constexpr size_t kSegments = 8;
constexpr int64_t kLeastBytes = 512;
constexpr int64_t kLeastBytesInTwoRises = 256 << 10;
// Between two invokes a program reads its next input.
constexpr int64_t kLeastIdleBytes = 64 << 10;

int64_t FloorOf(const History& history, size_t begin, size_t end) {
  int64_t floor = INT64_MAX;
  for (size_t window = begin; window < end; ++window) {
    floor = std::min(floor, history.lows[history.PlaceOf(window)]);
  }
  return floor;
}

// Whether the floors of the last segments before `end` rose, and never fell.
bool HasClimbed(const History& history, size_t end, size_t length, bool is_idle_time,
                bool is_heap) {
  const int64_t last = FloorOf(history, end - length, end);
  int64_t later = last;
  int rises = 0;
  for (size_t count = 2; count <= kSegments && count * length <= end; ++count) {
    const int64_t floor = FloorOf(history, end - count * length, end - (count - 1) * length);
    if (floor > later) return false;
    if (floor < later) ++rises;
    later = floor;
  }
  // Mappings seldom come and go, so the one just made counts already.
  if (!is_heap && history.latest_bytes > last) ++rises;
  const int64_t bytes = last - later;
  if (history.latest_bytes < last) return false;
  if (is_idle_time) return rises >= 6 && bytes >= kLeastIdleBytes;
  return (rises >= 4 && bytes >= kLeastBytes) || (rises >= 2 && bytes >= kLeastBytesInTwoRises);
}

}  // namespace

bool HaveFloorsRisen(History& history, AccountKind kind, bool is_idle_time) {
  const size_t closed = history.position >> history.shift;
  const int64_t floor = FloorOf(history, closed - 1, closed);
  // Each tooth of a sawtooth climbs, and so can each idle time.
  const bool is_record = floor > history.highest_floor;
  history.highest_floor = std::max(history.highest_floor, floor);
  const bool is_heap = kind == AccountKind::kHeap;
  return (is_record && HasClimbed(history, closed, 1, is_idle_time, is_heap)) ||
         ((is_record || !is_idle_time) && closed > kSegments &&
          HasClimbed(history, closed, (closed + kSegments - 1) / kSegments, is_idle_time, is_heap));
}

}  // namespace tfmon
