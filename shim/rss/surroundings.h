// Reads what the device or the container pays for outside the process's RSS: the cgroup's use, and
// files of shared memory. The sampler must be locked.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "buffer/format/layout.h"
#include "shim/rss/memory_limits.h"
#include "shim/rss/tmpfs_writes.h"
#include "shim/rss/work_budget.h"

namespace tfmon {

class Surroundings {
 public:
  // Each reading is taken only if it is due. `now` is in nanoseconds.
  void ReadCgroupIfDue(Process& process, uint64_t now, bool is_last, WorkBudget& budget);
  // This comes before a measurement of the footprint, which includes these files.
  void ReadFiles(Process& process, uint64_t now, bool is_last, WorkBudget& budget);
  void PaceBy(int64_t threads) { tmpfs_writes_.PaceBy(threads); }
  // `file` has been mapped with MAP_SHARED.
  void OnSharedMapping(Process& process, int file, uint64_t now);

 private:
  using SharedFiles = std::map<std::string, int64_t>;

  SharedFiles::iterator RecountSharedFile(SharedFiles::iterator file);
  void ReadCgroup(Process& process, WorkBudget& budget);
  void CountSharedFiles(Process& process, uint64_t now, WorkBudget& budget);

  TmpfsWrites tmpfs_writes_;
  std::optional<Cgroup> cgroup_;
  uint64_t next_cgroup_reading_ = 0;
  // Each file's bytes when it was last seen. A count goes round them, and may take several steps.
  SharedFiles shared_files_;
  std::string newest_shared_file_;
  std::string next_shared_file_;
  int64_t shared_bytes_ = 0;
  int64_t uncounted_shared_bytes_ = 0;
  uint64_t next_count_ = 0;
};

}  // namespace tfmon
