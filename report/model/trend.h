// What formats 1 and 2 have in place of a history: an account's current run of record highs, read
// at the ends of cycles.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace tfmon::report {

struct TrendPoint {
  uint64_t cycle;
  int64_t bytes;
  int64_t blocks;
};

struct Trend {
  uint64_t open_cycle;  // The cycle in which the account last changed.
  uint64_t rises;
  TrendPoint older;  // These two move up each time `rises` doubles, which sheds the warm-up.
  TrendPoint newer;
  TrendPoint best;

  // From one rise to the next, on average since `older`. At least 1.
  uint64_t CyclesPerRise() const {
    const uint64_t count = rises - std::max<uint64_t>(1, std::bit_floor(rises) / 2);
    return count == 0 ? 1 : std::max<uint64_t>(1, (best.cycle - older.cycle) / count);
  }
};

struct Trends {
  Trend per_invoke;
  Trend per_interpreter;
};

}  // namespace tfmon::report
