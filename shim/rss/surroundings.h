// What the device or the container pays for outside the process's RSS, and what a fork no longer
// shares. With the sampler locked.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_set>

#include "buffer/format/layout.h"
#include "shim/rss/memory_limits.h"
#include "shim/rss/watermarks.h"

namespace tfmon {

class Surroundings {
 public:
  // Each reading is taken only if it is due. `now` is in nanoseconds.
  void Look(Process& process, const ProcessSize& size, uint64_t now, Moment moment);
  // `file` has been mapped with MAP_SHARED.
  void OnSharedMapping(Process& process, int file, uint64_t now);

 private:
  void LookAtCgroup(Process& process);
  void CountSharedFiles(Process& process, uint64_t now);
  void LookAtInheritance(Process& process, const ProcessSize& size, uint64_t now);

  std::optional<Cgroup> cgroup_;
  uint64_t next_cgroup_look_ = 0;
  std::unordered_set<std::string> shared_files_;
  int64_t uncounted_shared_bytes_ = 0;
  uint64_t next_count_ = 0;
  uint64_t next_rollup_ = 0;
};

}  // namespace tfmon
