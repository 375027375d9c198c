#include "shim/process_tree.h"

#include <unistd.h>

#include <string>

#include "buffer/process_maps.h"

namespace tfmon {
namespace {

std::string_view FileNameOf(const Region& region) {
  return std::string_view(region.name).substr(region.name.rfind('/') + 1);
}

bool HasMapped(pid_t process, std::string_view file_name) {
  if (process <= 0 || process == getpid()) return false;
  bool is_found = false;
  ForEachRegion(("/proc/" + std::to_string(process) + "/maps").c_str(), [&](const Region& region) {
    is_found = is_found || FileNameOf(region).starts_with(file_name);
  });
  return is_found;
}

}  // namespace

bool IsDescendantOfMonitoredProcess() {
  std::string library;
  ForEachRegion("/proc/self/maps", [&](const Region& region) {
    if (region.range.Contains(reinterpret_cast<void*>(&HasMapped))) library = FileNameOf(region);
  });
  if (library.empty()) return false;
  // An orphan may still be in the process group of its monitored ancestor.
  return HasMapped(getppid(), library) || (getppid() == 1 && HasMapped(getpgrp(), library));
}

}  // namespace tfmon
