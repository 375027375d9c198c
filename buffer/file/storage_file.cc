// Reaches the capture's file again without a descriptor: by its path, by the path that the kernel
// gives for its mapping, or through the mapping itself.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstring>

#include "buffer/file/file_io.h"
#include "buffer/file/storage.h"

namespace tfmon {
namespace {

constexpr int64_t kHoleBytes = 64 << 20;

// Returns the file's new size, which is `bytes` if it has no hole.
uint64_t AddHole(int file, uint64_t bytes, int64_t room) {
  const uint64_t size =
      std::min(bytes + std::clamp<int64_t>(room, 0, kHoleBytes), std::max(bytes, FileSizeLimit()));
  return ftruncate64(file, static_cast<off64_t>(size)) == 0 ? size : bytes;
}

// /proc names a mapping by its exact range, which is known only of a new one.
ssize_t ReadMappedPath(std::byte* page, char* path, size_t room) {
  std::byte* const view = MapAgain(page, PageBytes());
  if (view == nullptr) return -1;
  std::array<char, 64> link{"/proc/self/map_files/"};
  char* next = link.data() + std::strlen(link.data());
  next = std::to_chars(next, next + 16, reinterpret_cast<uintptr_t>(view), 16).ptr;
  *next++ = '-';
  std::to_chars(next, next + 16, reinterpret_cast<uintptr_t>(view) + PageBytes(), 16);
  const ssize_t length = readlink(link.data(), path, room);
  SystemUnmap(view, PageBytes());
  return length;
}

bool IsAt(const FileOnDisk& file, const char* path) {
  struct stat64 status{};
  errno = ENOENT;
  return lstat64(path, &status) == 0 && status.st_dev == file.device && status.st_ino == file.inode;
}

}  // namespace

int Storage::OpenAt(const char* path, int flags) const {
  const int file = open64(path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return -1;
  struct stat64 status{};
  if (fstat64(file, &status) == 0 && status.st_dev == file_.device && status.st_ino == file_.inode)
    return file;
  close(file);
  return -1;
}

// kThere if `path_` is right afterwards.
Storage::Place Storage::FollowFile() {
  if (IsAt(file_, path_.data())) return Place::kThere;
  if (errno != ENOENT && errno != ENOTDIR) return Place::kUnknown;
  auto* const path = static_cast<char*>(MapOwnPages(path_.size()));
  if (path == nullptr) return Place::kUnknown;
  Place place = Place::kUnknown;
  if (ReadMappedPath(reinterpret_cast<std::byte*>(first_pages_), path, path_.size() - 1) > 0) {
    if (IsAt(file_, path)) {
      std::memcpy(path_.data(), path, path_.size());
      place = Place::kThere;
    } else if (std::string_view(path).ends_with(" (deleted)")) {
      place = Place::kDeleted;
    }
  }
  SystemUnmap(path, path_.size());
  return place;
}

Storage::Place Storage::FindFile(const std::string& path, std::string& present) {
  const Lock lock(mutex_);
  if (IsAt(file_, path.c_str())) return Place::kThere;
  const Place place = FollowFile();
  if (place != Place::kThere) return place;
  present = path_.data();
  return Place::kElsewhere;
}

bool Storage::LinkFileAt(const std::string& path) {
  const Lock lock(mutex_);
  if (path.size() >= path_.size() || link(path_.data(), path.c_str()) != 0) return false;
  const int file = OpenAt(path.c_str(), O_RDWR);
  if (file < 0) return false;
  std::memcpy(path_.data(), path.c_str(), path.size() + 1);
  // The same page under the new name, which is the one that /proc is to follow from now on.
  std::byte* const page = MapShared(file, 0, PageBytes());
  if (page != nullptr && !MoveOver(page, reinterpret_cast<std::byte*>(first_pages_), PageBytes()))
    SystemUnmap(page, PageBytes());
  close(file);
  return true;
}

void Storage::ExtendFileAhead() {
  const Lock lock(mutex_);
  if (!IsInFile() || file_.size > file_bytes_ || FollowFile() != Place::kThere) return;
  const int file = OpenAt(path_.data(), O_RDWR);
  if (file < 0) return;
  file_.size = AddHole(file, file_bytes_, RoomOnDisk(file));
  close(file);
}

int Storage::MakeSpare(int file, FileOnDisk& spare) const {
  const size_t bytes = ForEachPiece([](const Piece&) {});
  struct stat64 status{};
  if (fstat64(file, &status) != 0) return errno;
  if (const int error = CheckRoom(file, 0, bytes); error != 0) return error;
  const uint64_t size = AddHole(file, bytes, RoomOnDisk(file) - static_cast<int64_t>(bytes));
  if (size == bytes) return ENOSPC;
  std::byte* const page = MapShared(file, 0, PageBytes());
  if (page == nullptr) return errno;
  // Before the magic, without which nobody takes the file for one to clear away.
  flock(file, LOCK_EX | LOCK_NB);
  if (const int error = WriteAt(file, kSpareMagic.data(), kSpareMagic.size(), 0); error != 0) {
    SystemUnmap(page, PageBytes());
    return error;
  }
  spare = {status.st_dev, status.st_ino, size, page};
  return 0;
}

// A path that leads to the file may still be there to ask, although the file cannot be opened.
// Without one, the hole's size is what keeps to the reserve.
bool Storage::HasRoomAt(const char* path, size_t bytes) const {
  const int place = OpenAt(path, O_PATH);
  if (place < 0) return true;
  const bool has_room = RoomOnDisk(place) >= static_cast<int64_t>(bytes);
  close(place);
  return has_room;
}

std::byte* Storage::MapNextInFile(size_t bytes) {
  // Tables grow inside malloc, which must not become a cancellation point.
  const NoCancellation no_cancellation;
  int file = OpenAt(path_.data(), O_RDWR);
  if (file < 0 && FollowFile() == Place::kThere) file = OpenAt(path_.data(), O_RDWR);
  if (file >= 0) {
    const bool is_reserved = ReserveDisk(file, file_bytes_, bytes) == 0;
    std::byte* const start = is_reserved ? MapShared(file, file_bytes_, bytes) : nullptr;
    close(file);
    return start;
  }
  if (file_bytes_ + bytes > file_.size || !HasRoomAt(path_.data(), bytes)) return nullptr;
  const auto used = static_cast<size_t>(file_bytes_);
  std::byte* const whole = MapAgain(reinterpret_cast<std::byte*>(first_pages_), used + bytes);
  if (whole == nullptr) return nullptr;
  const bool is_reserved = ReserveMapped(whole + used, bytes) == 0;
  SystemUnmap(whole, is_reserved ? used : used + bytes);
  return is_reserved ? whole + used : nullptr;
}

}  // namespace tfmon
