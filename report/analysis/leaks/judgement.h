// Says what one time series shows. It is a pure function of the time series.
#pragma once

#include <cstdint>

#include "report/analysis/leaks/shapes.h"
#include "report/model/time_series.h"

namespace tfmon::report::leaks {

struct Standard {
  double least_bytes = 0;  // Less growth than this is no leak.
  double least_span =
      0;  // Nor is a climb shorter than this, in the time series's cycles or seconds.
  double longest_rest = 0;  // It may rest this long at the end, however short it was.
};

struct Judgement {
  enum class Outcome : uint8_t {
    kLevel,
    kUndecided,
    kBacklog,  // It climbed like a leak, and was then given back.
    kLeak,
  };

  Outcome outcome = Outcome::kLevel;
  Shape shape = Shape::kSteady;
  // The growth, which for kUndecided is the late part that casts the doubt.
  double from = 0;  // In the time series's cycles or seconds.
  double to = 0;
  double from_bytes = 0;
  double bytes = 0;
  double bytes_in_all = 0;  // With the ends that the line leaves out.
  double blocks = 0;
  double rate = 0;       // Bytes for each cycle or second.
  double ruled_out = 0;  // For kLevel: the same, of the slowest steady leak that would have shown.
  double deciding_span = 0;  // For kUndecided: how long a run would tell.
};

Judgement Judge(const TimeSeries& series, const Standard& standard);

}  // namespace tfmon::report::leaks
