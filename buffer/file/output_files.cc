#include "buffer/file/output_files.h"

#include <unistd.h>

#include <cerrno>

#include "buffer/file/tidying.h"

namespace tfmon {
namespace {

bool Exists(const std::string& path) { return StatusAt(path.c_str()).has_value(); }

bool IsStill(const std::string& path, const Stat& before) {
  Stat now{};
  return stat64(path.c_str(), &now) == 0 && FileIdentity::Of(now) == FileIdentity::Of(before);
}

}  // namespace

OutputFiles::OutputFiles(std::string folder, std::string_view program)
    : folder_(std::move(folder)), program_(FileNameOf(program)) {
  while (folder_.size() > 1 && folder_.ends_with('/')) folder_.pop_back();
  stat64("/", &root_);
}

bool OutputFiles::IsInReach() const {
  return (folder_status_.st_mode != 0 && IsStill(folder_, folder_status_)) || root_.st_ino == 0 ||
         IsStill("/", root_);
}

bool OutputFiles::IsWritableBy(uid_t user) const {
  for (size_t end = 0; end != std::string::npos;) {
    end = folder_.find('/', end + 1);
    Stat status{};
    if (stat64(folder_.substr(0, end).c_str(), &status) != 0) return false;
    const mode_t needed = end == std::string::npos ? S_IXOTH | S_IWOTH : S_IXOTH;
    if (((status.st_uid == user ? status.st_mode >> 6 : status.st_mode) & needed) != needed)
      return false;
  }
  return true;
}

int OutputFiles::MakeFolder(bool is_starting) {
  // The directory at start was gone. A later one is not what the user meant.
  if (!folder_.starts_with('/')) return ENOENT;
  if (folder_status_.st_mode != 0 && IsStill(folder_, folder_status_)) return 0;
  if (!is_starting && root_.st_ino != 0 && !IsStill("/", root_)) return kOutsideRoot;
  if (stat64(folder_.c_str(), &folder_status_) == 0) return 0;
  // A folder that was private comes back private.
  const mode_t mode = folder_status_.st_mode != 0 ? folder_status_.st_mode & 07777 : 0777;
  if (mkdir(folder_.c_str(), mode) != 0 && errno != EEXIST) {
    for (size_t end = 0; end != std::string::npos;) {
      end = folder_.find('/', end + 1);
      const std::string part = folder_.substr(0, end);
      if (!Exists(part) && mkdir(part.c_str(), end == std::string::npos ? mode : 0777) != 0 &&
          errno != EEXIST)
        return errno;
    }
  }
  return stat64(folder_.c_str(), &folder_status_) == 0 ? 0 : errno;
}

int OutputFiles::Claim(uint32_t pid, File& capture, bool is_starting) {
  if (const int error = MakeFolder(is_starting); error != 0) return error;
  const std::string base =
      folder_ + (folder_ == "/" ? "" : "/") + program_ + '.' + std::to_string(pid);
  const auto stem_of = [&](uint64_t number) {
    return number == 1 ? base : base + '-' + std::to_string(number);
  };
  const auto has_text = [](const std::string& stem) {
    return Exists(stem + ".log") || Exists(stem + ".csv") || Exists(stem + ".json");
  };
  // In a container every run has the same pid, and trying each number in turn would grow dearer
  // with each run. So after the first few, a binary search finds a free one.
  constexpr uint64_t kNumbersInTurn = 8;
  constexpr uint64_t kHighestNumber = 1 << 30;
  for (uint64_t number = 1; number <= kHighestNumber; ++number) {
    if (number > kNumbersInTurn) {
      for (uint64_t step = kHighestNumber / 2; step != 0; step /= 2) {
        if (Exists(stem_of(number + step - 1) + ".tfmon")) number += step;
      }
    }
    const std::string stem = stem_of(number);
    if (has_text(stem)) continue;
    capture = File::Create((stem + ".tfmon").c_str());
    if (capture.IsOpen()) {
      stem_ = stem;
      return 0;
    }
    if (errno != EEXIST) return errno;
  }
  return EEXIST;
}

int OutputFiles::ClaimAgain(uint32_t pid, File& capture) {
  if (const int error = MakeFolder(); error != 0) return error;
  const std::string path = PathOf(".tfmon");
  if (const std::optional<Stat> status = StatusAt(path.c_str())) {
    // logrotate leaves an empty file.
    if (!S_ISREG(status->st_mode) || status->st_size != 0) return Claim(pid, capture);
    if (unlink(path.c_str()) != 0) return errno;
  }
  capture = File::Create(path.c_str());
  return capture.IsOpen() ? 0 : errno;
}

int OutputFiles::Replace(std::string_view extension, const std::function<int(const File&)>& write) {
  if (const int error = MakeFolder(); error != 0) return error;
  return ReplaceFile(PathOf(extension), write);
}

}  // namespace tfmon
