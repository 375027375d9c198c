#include "shim/rss/file_status.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <vector>

namespace tfmon {
namespace {

constinit std::vector<std::string>* g_cache_folders = nullptr;

}  // namespace

std::optional<FileStatus> StatusOf(const std::string& path) {
  const int file = open64(path.c_str(), O_PATH | O_CLOEXEC);
  if (file < 0) return std::nullopt;
  struct stat64 status{};
  struct statfs64 disk{};
  const bool is_known = fstat64(file, &status) == 0 && fstatfs64(file, &disk) == 0;
  close(file);
  if (!is_known) return std::nullopt;
  const auto type = static_cast<uint32_t>(disk.f_type);
  const uid_t user = geteuid();
  return FileStatus{
      .bytes = status.st_size,
      .is_in_memory = type == TMPFS_MAGIC || type == RAMFS_MAGIC || type == HUGETLBFS_MAGIC,
      .is_writable_folder =
          S_ISDIR(status.st_mode) && (disk.f_flags & ST_RDONLY) == 0 &&
          (user == 0 || (user == status.st_uid && (status.st_mode & S_IWUSR) != 0))};
}

void RememberCacheFolders() {
  g_cache_folders = new std::vector<std::string>;
  const auto add = [](const char* variable, const char* below) {
    const char* value = secure_getenv(variable);
    // LiteRT passes a cache's path in a line of TOML, which has no escapes.
    if (value != nullptr && *value == '/' && std::strpbrk(value, "\"\n\r") == nullptr)
      g_cache_folders->push_back(std::string(value) + below);
  };
  add("CACHE_DIRECTORY", "");
  add("XDG_CACHE_HOME", "");
  add("HOME", "/.cache");
  g_cache_folders->emplace_back("/var/cache");
}

std::string ChooseCacheFolder() {
  if (g_cache_folders == nullptr) return "";
  for (const std::string& folder : *g_cache_folders) {
    std::optional<FileStatus> status = StatusOf(folder);
    if (!status) status = StatusOf(folder.substr(0, folder.rfind('/') + 1));
    if (status && status->is_writable_folder && !status->is_in_memory) return folder;
  }
  return "";
}

}  // namespace tfmon
