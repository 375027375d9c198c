// Runs a pattern on a count of bytes, through the writer's own windows, and finds its trend.
#pragma once

#include <memory>
#include <vector>

#include "buffer/history/windows.h"
#include "report/analysis/leaks/trend.h"
#include "tests/leaks/patterns.h"

namespace tfmon::patterns {

class Simulation : public Program {
 public:
  Simulation(const Pattern& pattern, int64_t invokes, uint64_t seed) : Program(invokes, seed) {
    const auto history = std::make_unique<History>();
    for (; step < invokes; ++step) {
      pattern.act(*this);
      if (step == 0) Restart(*history, level_);
      AddReading(*history, step, level_);
    }
    series = report::TimeSeriesOf(*history, 1);
  }

  void Keep(int64_t bytes) override {
    level_ = {level_.bytes + bytes, level_.blocks + 1};
    kept_bytes += bytes;
  }
  void KeepOnAWorker(int64_t bytes) override { Keep(bytes); }
  void KeepMapped(int64_t bytes) override { Keep(bytes); }
  void KeepThread(int64_t stack_bytes) override { Keep(stack_bytes); }
  void Put(int64_t slot, int64_t bytes) override {
    level_.bytes += bytes - slots_[slot];
    level_.blocks += (bytes != 0 ? 1 : 0) - (slots_[slot] != 0 ? 1 : 0);
    slots_[slot] = bytes;
  }
  int64_t BytesIn(int64_t slot) const override { return slots_[slot]; }

  // A leak that keeps no blocks for good is a buffer that grows, in the first slot.
  int64_t LeakedBytes() const { return kept_bytes != 0 ? kept_bytes : slots_[0]; }
  report::leaks::Trend FindTrend() const {
    return report::leaks::FindTrend(series, {.least_bytes = 4096, .least_span = 8});
  }

  report::TimeSeries series;
  int64_t kept_bytes = 0;

 private:
  Reading level_;
  std::vector<int64_t> slots_ = std::vector<int64_t>(kSlots);
};

}  // namespace tfmon::patterns
