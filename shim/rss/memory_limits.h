// Finds the limits that a growing process will run into, and its cgroup.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "buffer/format/fact.h"

namespace tfmon {

// The result is indexed by MemoryLimit. A limit that is absent or unknown is 0.
std::array<int64_t, kMemoryLimitCount> ReadMemoryLimits();

// The lowest limit of the process's cgroup and those above it, of either version. `membership` is
// what /proc/self/cgroup holds, and `root` where the cgroups are mounted.
int64_t CgroupLimitOf(std::string_view membership, const std::string& root);

struct Cgroup {
  std::string folder;  // Empty if there is none.
  std::string usage_file;
  // These two are keys in memory.stat.
  const char* cache_key = nullptr;
  const char* shared_memory_key = nullptr;
};

// Returns the innermost of the process's cgroups whose usage can be read.
Cgroup FindCgroup(std::string_view membership, const std::string& root);

}  // namespace tfmon
