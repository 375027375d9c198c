// The kernel's counters of a process's memory. Each reading takes a few microseconds, whatever the
// process's size. It takes no lock and allocates nothing, so a signal handler may make it.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tfmon {

// Zeros if /proc cannot be read.
struct ProcessSize {
  int64_t mapped_bytes = 0;
  int64_t resident_bytes = 0;
  int64_t anonymous_bytes = 0;
  int64_t shared_memory_bytes = 0;  // Resident, of any tmpfs or shared anonymous mapping.
  int64_t swapped_bytes = 0;
  int64_t high_water_bytes = 0;  // The highest RSS so far.
  int64_t threads = 0;
};

ProcessSize ReadProcessSize(const char* status_path = "/proc/self/status",
                            const char* statm_path = "/proc/self/statm");

// The kernel adds up each processor's changes in batches, so a smaller difference means nothing.
inline int64_t SizeTolerance(int64_t resident_bytes) {
  return std::max<int64_t>(resident_bytes / 200, 384 << 10);
}

}  // namespace tfmon
