#include "shim/rss/memory_limits.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "buffer/os/short_file.h"

namespace tfmon {
namespace {

// Version 1 gives "no limit" as a huge number.
constexpr int64_t kNoLimit = int64_t{1} << 60;

struct Group {
  std::string mount;
  std::string path;
  bool is_version_1;
};

// Returns those of the process's groups that may have the memory controller.
std::vector<Group> GroupsOf(std::string_view membership, const std::string& root) {
  std::vector<Group> groups;
  while (!membership.empty()) {
    const std::string_view line = membership.substr(0, membership.find('\n'));
    membership.remove_prefix(std::min(line.size() + 1, membership.size()));
    const size_t path = line.find(":/");
    if (path == std::string::npos) continue;
    if (line.starts_with("0::")) {
      groups.push_back({root, std::string(line.substr(path + 1)), false});
    } else if (line.substr(0, path).ends_with(":memory")) {
      groups.push_back({root + "/memory", std::string(line.substr(path + 1)), true});
    }
  }
  return groups;
}

// A container sees its own group as the root, so the walk goes on past folders that are missing.
int64_t LowestOnPath(const std::string& mount, std::string path, const char* file) {
  int64_t lowest = kNoLimit;
  for (;; path.erase(path.rfind('/'))) {
    const int64_t bytes =
        std::strtoll(ReadShortFile<32>((mount + path).append(file).c_str()).data(), nullptr, 10);
    if (bytes > 0) lowest = std::min(lowest, bytes);
    if (path.find('/') == std::string::npos) return lowest;
  }
}

int64_t DeviceBytes() {
  const auto text = ReadShortFile<64>("/proc/meminfo");
  const char* figure = std::strchr(text.data(), ':');
  return figure != nullptr ? std::strtoll(figure + 1, nullptr, 10) * 1024 : 0;
}

int64_t AddressSpaceBytes() {
  rlimit64 limit{};
  return getrlimit64(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < kNoLimit
             ? static_cast<int64_t>(limit.rlim_cur)
             : 0;
}

}  // namespace

int64_t CgroupLimitOf(std::string_view membership, const std::string& root) {
  int64_t lowest = kNoLimit;
  for (const Group& group : GroupsOf(membership, root)) {
    lowest = std::min(lowest,
                      LowestOnPath(group.mount, group.path,
                                   group.is_version_1 ? "/memory.limit_in_bytes" : "/memory.max"));
  }
  return lowest < kNoLimit ? lowest : 0;
}

Cgroup FindCgroup(std::string_view membership, const std::string& root) {
  for (Group& group : GroupsOf(membership, root)) {
    const char* file = group.is_version_1 ? "/memory.usage_in_bytes" : "/memory.current";
    for (;; group.path.erase(group.path.rfind('/'))) {
      const std::string folder = group.mount + group.path;
      if (ReadShortFile<32>((folder + file).c_str())[0] != '\0')
        return {folder, folder + file, group.is_version_1 ? "\ntotal_cache " : "\nfile ",
                group.is_version_1 ? "\ntotal_shmem " : "\nshmem "};
      if (group.path.find('/') == std::string::npos) break;
    }
  }
  return {};
}

std::array<int64_t, kMemoryLimitCount> ReadMemoryLimits() {
  return {DeviceBytes(),
          CgroupLimitOf(ReadShortFile<2048>("/proc/self/cgroup").data(), "/sys/fs/cgroup"),
          AddressSpaceBytes()};
}

}  // namespace tfmon
