#include "shim/process_tree.h"

#include <unistd.h>

#include <string>

#include "buffer/process_maps.h"

namespace tfmon {
namespace {

bool HasMapped(pid_t process, std::string_view file_name) {
  if (process <= 0 || process == getpid()) return false;
  bool is_found = false;
  ForEachRegion(("/proc/" + std::to_string(process) + "/maps").c_str(), [&](const Region& region) {
    is_found =
        is_found ||
        std::string_view(region.name).substr(region.name.rfind('/') + 1).starts_with(file_name);
  });
  return is_found;
}

}  // namespace

bool IsDescendantOfMonitoredProcess() {
  // A helper whose parent has already exited is still in its process group.
  return HasMapped(getppid(), "libtfmon.so") ||
         (getpgrp() != getppid() && getppid() == 1 && HasMapped(getpgrp(), "libtfmon.so"));
}

}  // namespace tfmon
