// Where a program's files lie, and where it could keep a weight cache. Nothing here opens a file
// for reading: that would wake the program's own watchers, and closing it would drop its POSIX
// locks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tfmon {

struct FileStatus {
  int64_t bytes = 0;
  bool is_in_memory = false;  // On tmpfs or the like.
  bool is_writable_folder = false;
};

// Empty if the path leads nowhere.
std::optional<FileStatus> StatusOf(const std::string& path);

// Call it at the start, since the environment cannot be read safely once there are threads.
void RememberCacheFolders();
// The first of those that is on a disk, and that this process can write to or make. May be empty.
std::string ChooseCacheFolder();

}  // namespace tfmon
