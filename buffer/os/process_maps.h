// The one parser of /proc/PID/maps, smaps and smaps_rollup.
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
  bool is_shared = false;
  uint64_t file_offset = 0;
  // On overlayfs, these two need not be those that stat gives.
  uint64_t device = 0;
  uint64_t inode = 0;
  std::string name;  // A path, "[heap]" and the like, or nothing.
  // From smaps only.
  int64_t resident_bytes = 0;
  int64_t shared_bytes = 0;  // The resident pages that are mapped elsewhere too.
  int64_t swapped_bytes = 0;
  int64_t anonymous_bytes = 0;
  int64_t proportional_bytes = 0;
  int64_t private_dirty_bytes = 0;
  bool has_guard_marks = false;  // Only Linux 6.19 and later report these.

  // Shared anonymous memory is listed as a deleted /dev/zero.
  bool IsFile() const { return name.starts_with('/') && !name.starts_with("/dev/zero"); }
};

// Returns the real path for one that the kernel has listed, which writes a newline as \012.
std::string UnescapeMapsPath(std::string path);

// Visits the regions in the order of their addresses. `go_on` is given the length of each read, and
// can end the listing early. Returns true only if the whole file was read.
bool ForEachRegion(const char* path, const std::function<void(const Region&)>& visit,
                   const std::function<bool(size_t bytes_read)>& go_on = nullptr);

}  // namespace tfmon
