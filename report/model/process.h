// What a report says of its process as the kernel sees it: its end, its RSS and its relatives.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "buffer/format/layout.h"

namespace tfmon::report {

// A snapshot was taken from outside by `tfmon inspect`, and knows nothing of the process's past.
enum class Ending : uint8_t { kExit, kRunning, kKilled, kSnapshot };

struct End {
  std::optional<Exit> exit;  // Set if and only if the ending is kExit.
  std::optional<int64_t> status;
  std::optional<int64_t> signal;
  std::optional<bool> is_out_of_memory;
};

struct HighestRss {
  std::optional<int64_t> rss_bytes;       // The highest.
  bool is_rss_exact = false;              // If not, it is a lower bound.
  std::optional<int64_t> seen_rss_bytes;  // These two are the highest of the readings.
  std::optional<int64_t> seen_anonymous_bytes;
};

// The process's cgroup, at the reading when the cgroup held the most.
struct CgroupUse {
  std::string folder;
  int64_t bytes = 0;
  int64_t cache_bytes = 0;
  int64_t first_cache_bytes = 0;
  std::optional<int64_t> shared_memory_bytes;  // If this is known, the cache leaves it out.
  std::optional<int64_t> limit_bytes;
};

// Memory that the process causes, but that its RSS leaves out.
struct BeyondRss {
  std::optional<int64_t> highest_shared_file_bytes;
  std::optional<int64_t> shared_file_bytes;  // At the last reading.
  std::optional<CgroupUse> cgroup;
};

struct Ancestry {
  std::optional<std::pair<int64_t, int64_t>> run;  // The same in all processes of one run.
  int parent_pid = 0;
  int worker_pid = 0;            // A descendant that has a capture, or 0.
  bool may_have_spares = false;  // A descendant changed its user or root, and may have a capture.
  double born_seconds = 0;       // Since Report::started_unix_nanoseconds, which a fork inherits.
  int64_t inherited_bytes = 0;
  std::optional<int64_t> unshared_bytes;
};

// One of the processes of a run.
struct Worker {
  std::string program;
  int pid = 0;
  int depth = 0;  // In the tree.
  std::string ending;
  bool is_concurrent = false;  // One of those that held the most together.
  int64_t invokes = 0;
  std::optional<int64_t> footprint_bytes;
  std::optional<int64_t> own_bytes;  // Of the footprint: what no other process has too.
  std::optional<int64_t> rss_bytes;
  std::optional<int64_t> pss_bytes;
  std::optional<int64_t> private_bytes;
  std::optional<int64_t> anonymous_bytes;
  bool is_fork = false;
  std::optional<int64_t> unshared_bytes;
  std::vector<std::pair<int64_t, int64_t>>
      packed_bytes;  // Its own packed weights, by model identity.
  std::string leaks;
  std::vector<std::string> findings;
};

}  // namespace tfmon::report
