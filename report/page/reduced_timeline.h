// A capture's events, thinned to what a browser can hold without losing a peak.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "report/capture_file.h"

namespace tfmon::report {

// The three allocators' live bytes from this moment to the next point.
struct LevelPoint {
  int64_t nanoseconds = 0;
  std::array<int64_t, kAllocatorCount> live_bytes{};
  uint64_t event = 0;  // The index of the event that led here.
};

struct DrawnSpan {
  int64_t begin = 0;
  int64_t duration = 0;
  uint64_t event = 0;
  size_t lane = 0;  // Spans of one lane do not overlap. With one thread it is the nesting depth.
};

struct ReducedTimeline {
  int64_t begin = 0;
  int64_t end = 0;
  std::array<int64_t, kAllocatorCount> starting_bytes{};
  std::vector<LevelPoint> points;  // In order of time, as are the spans of each lane.
  std::vector<DrawnSpan> spans;
  uint64_t all_points = 0;
  uint64_t all_spans = 0;
  uint64_t unreadable = 0;
};

ReducedTimeline Reduce(const OpenCapture& capture, const ProgressCallback& progress);

}  // namespace tfmon::report
