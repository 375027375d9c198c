// The kernel's counters of the process's memory. Each reading takes a few microseconds, whatever
// the process's size. It takes no lock and allocates nothing, so a signal handler may make it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "buffer/format/layout.h"

namespace tfmon {

// Zeros if /proc cannot be read.
struct ProcessSize {
  int64_t mapped_bytes = 0;
  int64_t resident_bytes = 0;
  int64_t anonymous_bytes = 0;
};

// The kernel adds up each processor's changes in batches, so a smaller difference means nothing.
inline int64_t SizeTolerance(int64_t resident_bytes) {
  return std::max<int64_t>(resident_bytes / 200, 384 << 10);
}

// Reads the size, and raises the highest sizes seen in `process`.
ProcessSize MeasureProcess(Process& process);
// Records the kernel's own figure of the highest RSS, at the process's end.
void RecordHighestRss(Process& process);

}  // namespace tfmon
