#include "buffer/file/live_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstring>
#include <vector>

#include "buffer/os/pages.h"
#include "buffer/os/time.h"

namespace tfmon {
namespace {

constexpr std::string_view kLivePrefix = "tfmon-";

// The sum of every user's live files. This can run inside malloc, so of a crowded folder it reads
// only the first several hundred names.
uint64_t BytesOfLiveFiles(const std::string& path) {
  constexpr int kMostReads = 4;
  constexpr uint64_t kBlockBytes = 512;
  const File folder(path.c_str(), O_RDONLY | O_DIRECTORY);
  std::vector<uint64_t> buffer(500);
  uint64_t bytes = 0;
  ForEachName(folder, buffer, kMostReads, false, [&](const char* name) {
    Stat status{};
    if (std::string_view(name).starts_with(kLivePrefix) &&
        fstatat64(folder.number(), name, &status, AT_SYMLINK_NOFOLLOW) == 0)
      bytes += status.st_blocks * kBlockBytes;
  });
  return bytes;
}

}  // namespace

std::optional<LiveName> LiveName::Parse(const char* name) {
  if (!std::string_view(name).starts_with(kLivePrefix)) return std::nullopt;
  const char* next = name + kLivePrefix.size() - 1;
  const char* const end = next + std::strlen(next);
  const auto read = [&](auto& number) {
    if (*next != '-') return false;
    const auto result = std::from_chars(next + 1, end, number);
    next = result.ptr;
    return result.ec == std::errc();
  };
  LiveName parsed;
  const bool is_valid = read(parsed.user) && read(parsed.folder_hash) && read(parsed.run.id) &&
                        read(parsed.run.root_pid) && read(parsed.pid);
  return is_valid ? std::optional(parsed) : std::nullopt;
}

std::string LiveName::PathIn(const std::string& live_folder) const {
  std::string path = live_folder + '/' + std::string(kLivePrefix);
  for (const int64_t number : {int64_t{user}, int64_t{folder_hash}, run.id, int64_t{run.root_pid}})
    path += std::to_string(number) + '-';
  return path + std::to_string(pid);
}

uint64_t ShareOf(const DiskSpace& space) {
  constexpr uint64_t kShareOfUnlimitedTmpfs = 256 << 20;
  return space.total_bytes != 0 ? space.total_bytes / 8 : kShareOfUnlimitedTmpfs;
}

std::string LiveFile::Folder() const {
  const std::string_view path = path_.data();
  return std::string(path.substr(0, path.rfind('/') + 1));
}

int LiveFile::CheckShare(const DiskSpace& space, uint64_t bytes, Use use) const {
  const uint64_t share = use == Use::kTimeline ? share_bytes_ / 2 : share_bytes_;
  if (reserved_bytes_ + bytes > share) return kShareUsedUp;
  // After chroot the tmpfs is out of sight, and only this file's size is known.
  if (!space.is_tmpfs) return 0;
  if (static_cast<int64_t>(bytes) > space.room_bytes) return kWithinReserve;
  const bool is_nearly_empty = space.total_bytes != 0 && space.used_bytes + bytes <= share;
  return is_nearly_empty || BytesOfLiveFiles(Folder()) + bytes <= share ? 0 : kShareUsedUp;
}

int LiveFile::Create(const std::string& path, const DiskSpace& space, size_t bytes,
                     size_t first_bytes, File& file, std::byte*& mapping) {
  if (!space.is_tmpfs) return kNotTmpfs;
  if (bytes > FileSizeLimit()) return EFBIG;
  share_bytes_ = ShareOf(space);
  // A program that executed another without a seal has left the plain name taken. Or another user
  // has taken it, who cannot foresee the second.
  for (const std::string& name : {path, path + '-' + std::to_string(UnixNanoseconds())}) {
    if (name.size() >= path_.size()) return ENAMETOOLONG;
    std::memcpy(path_.data(), name.c_str(), name.size() + 1);
    if (const int error = CheckShare(space, first_bytes, Use::kCounts); error != 0) return error;
    file = File::Create(path_.data());
    if (file.IsOpen() || errno != EEXIST) break;
  }
  if (!file.IsOpen()) return errno;
  is_locked_ = file.LockAsWriter();
  const std::optional<Stat> status = file.Status();
  mapping = status && ftruncate64(file.number(), static_cast<off64_t>(bytes)) == 0
                ? MapShared(file, 0, bytes, PROT_READ | PROT_WRITE)
                : nullptr;
  if (!status || mapping == nullptr) {
    const int error = errno;
    unlink(path_.data());
    return error;
  }
  identity_ = FileIdentity::Of(*status);
  size_ = mapped_bytes_ = bytes;
  reserved_bytes_ = first_bytes;
  return 0;
}

void LiveFile::Remove() {
  if (HasName() && (unlink(path_.data()) == 0 || errno == ENOENT)) is_removed_ = true;
}

bool LiveFile::IsLost() const {
  if (!HasName()) return false;
  const std::optional<Stat> status = StatusAt(path_.data());
  return status ? FileIdentity::Of(*status) != identity_ : errno == ENOENT;
}

File LiveFile::Reopen() const {
  File file(path_.data(), O_RDWR | O_NOFOLLOW);
  const std::optional<Stat> status = file.Status();
  return status && FileIdentity::Of(*status) == identity_ ? std::move(file) : File();
}

std::byte* LiveFile::Extend(std::byte* first_page, size_t bytes, uint64_t& offset) {
  const uint64_t end = mapped_bytes_ + bytes;
  std::byte* start = nullptr;
  if (end > size_) {
    const File file = Reopen();
    if (!file.IsOpen() || end > FileSizeLimit() ||
        ftruncate64(file.number(), static_cast<off64_t>(end)) != 0)
      return nullptr;
    size_ = end;
    start = MapShared(file, mapped_bytes_, bytes, PROT_READ | PROT_WRITE);
  } else if (std::byte* const whole = MapAgain(first_page, static_cast<size_t>(end))) {
    SystemUnmap(whole, static_cast<size_t>(mapped_bytes_));
    start = whole + mapped_bytes_;
  }
  if (start != nullptr) offset = std::exchange(mapped_bytes_, end);
  return start;
}

void LiveFile::ExtendAhead() {
  if (!HasName() || size_ > mapped_bytes_) return;
  const File file = Reopen();
  if (file.IsOpen()) size_ = AddHole(file, size_, INT64_MAX);
}

int LiveFile::Reserve(std::byte* start, size_t bytes, Use use) {
  if (bytes == 0) return 0;
  int error = CheckShare(SpaceAt(Folder().c_str()), bytes, use);
  if (error == 0) error = PopulatePages(start, bytes);
  if (error == 0) reserved_bytes_ += bytes;
  return error;
}

}  // namespace tfmon
