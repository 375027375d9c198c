// Names, creates and replaces a process's files.
#include "shim/output/output_files.h"

#include <unistd.h>

#include <cerrno>

#include "buffer/file/file_io.h"
#include "report/engine.h"

namespace tfmon {
namespace {

constexpr int kMostRunsOfOnePid = 100'000;

bool Exists(const std::string& path) {
  struct stat64 status{};
  return lstat64(path.c_str(), &status) == 0;
}

bool IsStill(const std::string& path, const struct stat64& before) {
  struct stat64 now{};
  return stat64(path.c_str(), &now) == 0 && now.st_dev == before.st_dev &&
         now.st_ino == before.st_ino;
}

}  // namespace

OutputFiles::OutputFiles(const std::string& setting, std::string_view program)
    : directory_(report::OutputFolderOf(setting)), program_(report::FileNameOf(program)) {
  while (directory_.size() > 1 && directory_.ends_with('/')) directory_.pop_back();
  stat64("/", &root_);
}

bool OutputFiles::IsInReach() const {
  return root_.st_ino == 0 || IsStill("/", root_) || IsStill(directory_, folder_);
}

bool OutputFiles::IsWritableBy(uid_t user) const {
  for (size_t end = 0; end != std::string::npos;) {
    end = directory_.find('/', end + 1);
    struct stat64 status{};
    if (stat64(directory_.substr(0, end).c_str(), &status) != 0) return false;
    const mode_t needed = end == std::string::npos ? S_IXOTH | S_IWOTH : S_IXOTH;
    if (((status.st_uid == user ? status.st_mode >> 6 : status.st_mode) & needed) != needed)
      return false;
  }
  return true;
}

int OutputFiles::MakeDirectory() {
  // The directory at start was gone. A later one is not what the user meant.
  if (!directory_.starts_with('/')) return ENOENT;
  if (!IsInReach()) return kOutsideRoot;
  if (stat64(directory_.c_str(), &folder_) == 0) return 0;
  for (size_t end = 0; end != std::string::npos;) {
    end = directory_.find('/', end + 1);
    const std::string part = directory_.substr(0, end);
    // One that was private comes back private.
    const bool is_known = end == std::string::npos && folder_.st_mode != 0;
    if (!Exists(part) && mkdir(part.c_str(), is_known ? folder_.st_mode & 07777 : 0777) != 0 &&
        errno != EEXIST)
      return errno;
  }
  return stat64(directory_.c_str(), &folder_) == 0 ? 0 : errno;
}

int OutputFiles::Claim(int& capture_file) {
  if (const int error = MakeDirectory(); error != 0) return error;
  const std::string base =
      directory_ + (directory_ == "/" ? "" : "/") + program_ + '.' + std::to_string(getpid());
  for (int run = 1; run <= kMostRunsOfOnePid; ++run) {
    const std::string stem = run == 1 ? base : base + '-' + std::to_string(run);
    if (Exists(stem + ".log") || Exists(stem + ".csv") || Exists(stem + ".json")) continue;
    capture_file = CreateExclusively(stem + ".tfmon");
    if (capture_file >= 0) {
      stem_ = stem;
      is_claimed_ = true;
      return 0;
    }
    if (errno != EEXIST) return errno;
  }
  return EEXIST;
}

int OutputFiles::ClaimAgain() {
  if (const int error = MakeDirectory(); error != 0) return error;
  struct stat64 status{};
  if (lstat64(PathOf(".tfmon").c_str(), &status) != 0) return errno == ENOENT ? 0 : errno;
  // logrotate leaves an empty file.
  if (!S_ISREG(status.st_mode) || status.st_size != 0) {
    int file = -1;
    if (const int error = Claim(file); error != 0) return error;
    close(file);
  }
  return unlink(PathOf(".tfmon").c_str()) == 0 ? 0 : errno;
}

int OutputFiles::Replace(std::string_view extension, const std::function<int(int)>& write) {
  if (const int error = MakeDirectory(); error != 0) return error;
  return ReplaceFile(PathOf(extension), write);
}

int OutputFiles::Replace(std::string_view extension, std::string_view text, uint64_t freed_bytes) {
  return Replace(extension, [&](int file) {
    const int error = CheckRoom(file, 0, text.size(), freed_bytes);
    return error != 0 ? error : WriteAt(file, text.data(), text.size(), 0);
  });
}

}  // namespace tfmon
