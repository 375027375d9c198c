// What a report says of the memory that the kernel cannot drop: see docs/footprint.md.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "buffer/format/footprint.h"
#include "report/model/time_series.h"

namespace tfmon::report {

// A damaged capture can hold any figure, and sums of such figures must not overflow.
inline int64_t ClampedSize(int64_t bytes) {
  return std::clamp<int64_t>(bytes, 0, int64_t{1} << 46);
}

struct Footprint {
  std::optional<int64_t> bytes;  // At its highest.
  std::optional<int64_t> latest_bytes;
  // Before format 4 there is only the anonymous memory that was seen, with tfmon's own.
  bool is_measured = false;

  // In these series `blocks` holds the bytes that were live in counted blocks. Time is in seconds
  // since the process's birth.
  TimeSeries over_invokes;
  TimeSeries over_time;
  TimeSeries own_over_time;  // Less what other processes have too.
  TimeSeries rss_over_time;  // Empty in a capture of release 0.3 or earlier. It has no `blocks`.
  int64_t common_bytes = 0;  // The most shared memory that others had mapped too.

  int64_t tmpfs_bytes = 0;  // The most in files that it has made.
  std::string tmpfs_folder;
  GrowthPlace growth_place = GrowthPlace::kUnknown;
  ManagedHeap managed_heap = ManagedHeap::kNone;
};

// The pages of models and caches that steady invokes read, by a key that is the same in each
// process that reads the same file.
using PagesRead = std::map<std::string, int64_t>;

// The two figures of a process, or of a run.
struct Needs {
  std::optional<int64_t> footprint_bytes;
  std::optional<int64_t> working_set_bytes;
};

}  // namespace tfmon::report
