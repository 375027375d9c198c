// The leak test for one time series. docs/leaks.md explains it with a worked example.
//
// A leak passes through three stages: a TimeSeries, which the reader gives for each account; its
// Trend, which this file finds; and a Finding, which names who keeps the bytes.
#pragma once

#include "report/analysis/leaks/shapes.h"
#include "report/model/time_series.h"

namespace tfmon::report::leaks {

// Spans and rates are in the series' own unit: invokes, loads or seconds.
struct TrendLimits {
  double least_bytes = 0;   // Less growth than this is no leak.
  double least_span = 0;    // Growth that is shorter than this is no leak.
  double longest_rest = 0;  // Growth may always stop this long before the end.
};

struct Trend {
  enum class Outcome : uint8_t {
    kLevel,
    kUndecided,
    kBacklog,  // The series rose like a leak, and then fell back.
    kLeak,
  };

  Outcome outcome = Outcome::kLevel;
  Shape shape = Shape::kSteady;
  // The fitted line. For kUndecided, it covers the late growth that casts the doubt.
  double from = 0;
  double to = 0;
  double from_bytes = 0;
  double bytes = 0;
  double bytes_in_all = 0;  // Includes the growth before and after the line.
  double blocks = 0;
  double rate = 0;
  double ruled_out = 0;  // For kLevel: the rate of the slowest steady leak that would have shown.
  double deciding_span = 0;  // For kUndecided: the length of a run that would tell.
};

// A pure function of its arguments.
Trend FindTrend(const TimeSeries& series, const TrendLimits& limits);

}  // namespace tfmon::report::leaks
