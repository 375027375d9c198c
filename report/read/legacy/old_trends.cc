#include "report/read/legacy/old_trends.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace tfmon::report {
namespace {

bool EndsTheRun(const Trend& trend, const TrendPoint& point) {
  if (trend.rises == 0 || point.bytes < trend.older.bytes) return true;
  if (point.bytes == trend.best.bytes) return false;
  // The first rises set the pace, however slow it is.
  if (point.bytes > trend.best.bytes && trend.rises < 3) return false;
  return point.cycle - trend.best.cycle > std::max<uint64_t>(16, 8 * trend.CyclesPerRise());
}

}  // namespace

void AdvanceTrend(Trend& trend, const Counters& counters, uint64_t cycles_ended) {
  if (trend.open_cycle == cycles_ended) return;
  const TrendPoint point{.cycle = std::exchange(trend.open_cycle, cycles_ended),
                         .bytes = counters.live_bytes,
                         .blocks = static_cast<int64_t>(counters.allocations - counters.frees)};
  if (EndsTheRun(trend, point)) {
    trend.rises = 1;
    trend.older = trend.newer = trend.best = point;
  } else if (point.bytes > trend.best.bytes) {
    trend.best = point;
    if (std::has_single_bit(++trend.rises)) {
      trend.older = trend.newer;
      trend.newer = point;
    }
  }
}

}  // namespace tfmon::report
