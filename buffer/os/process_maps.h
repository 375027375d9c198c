// Reads /proc/PID/maps and smaps.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "buffer/os/pages.h"

namespace tfmon {

struct Region {
  AddressRange range;
  bool is_accessible = false;
  bool is_writable = false;
  std::string name;  // A path, "[heap]" and the like, or nothing.
  // From smaps only.
  int64_t resident_bytes = 0;
  int64_t shared_bytes = 0;  // Of those, the pages that are mapped elsewhere too.
  int64_t swapped_bytes = 0;
  int64_t anonymous_bytes = 0;
  int64_t proportional_bytes = 0;
  int64_t private_dirty_bytes = 0;
  bool has_guard_marks = false;  // Perhaps: only Linux 6.19 and later say so.

  // Shared anonymous memory is listed as a deleted /dev/zero.
  bool IsFile() const { return name.starts_with('/') && !name.starts_with("/dev/zero"); }
};

// The file's own path, for one that the kernel has listed: it writes a newline as \012.
std::string UnescapeMapsPath(std::string path);

// In the order of their addresses. False unless all of the file could be read.
bool ForEachRegion(const char* path, const std::function<void(const Region&)>& visit);

}  // namespace tfmon
