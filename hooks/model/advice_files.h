// What advice must know of files: the state of a model's, and which folder could hold a cache.
#pragma once

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "buffer/format/model_facts.h"
#include "buffer/format/records.h"

namespace tfmon {

struct FileStatus {
  int64_t bytes = 0;
  bool is_in_memory = false;  // On tmpfs or the like.
  bool is_writable_folder = false;
};

// The file is not opened for reading. That would wake the program's own watchers, and closing it
// would drop the program's POSIX locks.
inline std::optional<FileStatus> StatusFor(const std::string& path, uid_t user) {
  const int file = open64(path.c_str(), O_PATH | O_CLOEXEC);
  if (file < 0) return std::nullopt;
  struct stat64 status{};
  struct statfs64 disk{};
  const bool is_known = fstat64(file, &status) == 0 && fstatfs64(file, &disk) == 0;
  close(file);
  if (!is_known) return std::nullopt;
  const auto type = static_cast<uint32_t>(disk.f_type);
  return FileStatus{
      .bytes = status.st_size,
      .is_in_memory = type == TMPFS_MAGIC || type == RAMFS_MAGIC || type == HUGETLBFS_MAGIC,
      .is_writable_folder =
          S_ISDIR(status.st_mode) && (disk.f_flags & ST_RDONLY) == 0 &&
          (user == 0 || (user == status.st_uid && (status.st_mode & S_IWUSR) != 0))};
}

// Gives the bits of ModelFileFlag that do not depend on how the file is mapped.
inline int64_t FlagsOfModelFile(const std::string& path, const Model& model) {
  const std::optional<FileStatus> status = StatusFor(path, 0);
  if (!status) return 0;
  return kFileExists | (status->is_in_memory ? kFileIsInMemory : 0) |
         (model.file_bytes.Get() == status->bytes ? kFileIsTheModel : 0);
}

struct CacheVariable {
  const char* name;
  const char* below;
};

// A cache goes into the first of these folders that can hold one, or else into the system's.
inline constexpr std::array<CacheVariable, 3> kCacheVariables = {
    {{"CACHE_DIRECTORY", ""}, {"XDG_CACHE_HOME", ""}, {"HOME", "/.cache"}}};
inline constexpr const char* kSystemCacheFolder = "/var/cache";

// LiteRT passes a cache's path in a line of TOML, which has no escapes.
inline bool IsFitForCachePath(std::string_view folder) {
  return folder.starts_with('/') && folder.find_first_of("\"\n\r") == std::string_view::npos;
}

// Whether the folder is on a disk, and the user can write to it or make it.
inline bool CanHoldCache(const std::string& folder, uid_t user) {
  std::optional<FileStatus> status = StatusFor(folder, user);
  if (!status) status = StatusFor(folder.substr(0, folder.rfind('/') + 1), user);
  return status && status->is_writable_folder && !status->is_in_memory;
}

}  // namespace tfmon
