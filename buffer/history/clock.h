// The time stamps of events: the processor's counter where it is steady, otherwise nanoseconds.
#pragma once

#include <cstdint>

#include "buffer/format/layout.h"
#include "buffer/os/time.h"

namespace tfmon {

class Clock {
 public:
  // The start of a process whose tables come later. It is cheaper than choosing the ticks' source.
  struct Origin {
    uint64_t unix_nanoseconds;
    uint64_t nanoseconds;
    uint64_t counter;

    static Origin Now();
  };

  void Start(Header& header);
  void Backdate(Header& header, const Origin& origin) const;
  // Gives the reader a later point to convert ticks by. One caller at a time.
  void Calibrate(Header& header) const;

  uint64_t Ticks() const {
#ifdef __x86_64__
    if (uses_counter_) return __builtin_ia32_rdtsc();
#endif
    return MonotonicNanoseconds();
  }

  // Within a factor of two: enough for thresholds, never for figures.
  uint64_t RoughTicks(uint64_t nanoseconds) const { return nanoseconds * (uses_counter_ ? 2 : 1); }

 private:
  bool uses_counter_ = false;
};

}  // namespace tfmon
