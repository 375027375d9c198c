// The system calls behind a capture's files. They are made so that a full disk or a limit cannot
// harm the host, and without stdio or opendir, which would use the host's heap.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tfmon {

// In this folder, a function that returns int gives 0, an errno, or one of these. Captures store
// them.
inline constexpr int kWithinReserve = 10'000;
inline constexpr int kOutsideRoot = 10'001;
inline constexpr int kNotTmpfs = 10'002;
inline constexpr int kShareUsedUp = 10'003;
const char* DescribeError(int error);

using Stat = struct stat64;

// Recognizes a file when it is opened again. tfmon keeps no descriptor between its calls, because
// the host may close one and reuse its number.
struct FileIdentity {
  uint64_t device = 0;
  uint64_t inode = 0;

  static FileIdentity Of(const Stat& status) { return {status.st_dev, status.st_ino}; }
  bool operator==(const FileIdentity&) const = default;
};

// A descriptor that is closed at the end of its scope.
class File {
 public:
  File() = default;
  // Opening never waits, as it would for a FIFO. If it fails, errno says why.
  File(const char* path, int flags);
  File(const File& folder, const char* name, int flags, mode_t mode = 0);
  // Creates a new file, which only its owner may read, and never through a symbolic link.
  static File Create(const char* path);
  File(File&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~File();

  bool IsOpen() const { return number_ >= 0; }
  int number() const { return number_; }
  std::optional<Stat> Status() const;

  // Returns false unless all of the bytes are there.
  bool Read(void* data, size_t bytes, uint64_t offset) const;
  int Write(const void* data, size_t bytes, uint64_t offset) const;
  // Network file systems can report a failed write this late.
  int Close();

  // A writer takes this lock, and its mapping of the file then holds it until it dies or executes
  // another program.
  bool LockAsWriter() const;
  bool IsLockedByWriter() const;

 private:
  int number_ = -1;
};

// The status of what is at the path itself, and not of a link's target.
std::optional<Stat> StatusAt(const char* path);

// Gives `visit` the names in a folder, in at most `most_reads` reads of the buffer's size. On a
// tmpfs a short read is the last, unless a signal has cut it short: `ends_at_short_read` saves a
// call.
void ForEachName(const File& folder, std::span<uint64_t> buffer, int most_reads,
                 bool ends_at_short_read, const std::function<void(const char* name)>& visit);
std::vector<std::string> NamesIn(const std::string& folder);

// How large a file may become without raising SIGXFSZ.
uint64_t FileSizeLimit();

// A file system's size, and what it has free beyond the reserve that tfmon leaves to others: a
// tenth of it, or 256 MiB if that is less.
struct DiskSpace {
  uint64_t total_bytes = 0;  // 0 if the file system does not say.
  uint64_t used_bytes = 0;
  int64_t room_bytes = INT64_MAX;  // Negative inside the reserve.
  bool is_tmpfs = false;
  bool is_overlay = false;
};
DiskSpace SpaceOf(const File& file);
DiskSpace SpaceAt(const char* path);

// Checks that a new file may take `bytes`, if `freed_bytes` will soon come back.
int CheckRoom(const File& file, uint64_t bytes, uint64_t freed_bytes = 0);
// Extends a file by a hole of up to 64 MiB, and returns its size. A process that can no longer open
// the file can still reach the hole by extending its mapping.
uint64_t AddHole(const File& file, uint64_t bytes, int64_t room_bytes);
// Writes a file under another name and renames it, so that a reader never sees a part of it.
int ReplaceFile(const std::string& path, const std::function<int(const File&)>& write);

// These give null on failure.
// Zeroed pages for tables that are in no file. They are shared, if allowed, so that MapAgain works.
std::byte* MapCapturePages(size_t bytes);
std::byte* MapShared(const File& file, uint64_t offset, size_t bytes, int protection);
// A second view of shared pages. It may reach further into their file than the first.
std::byte* MapAgain(std::byte* start, size_t bytes);
// Replaces the pages at `to` in one step, so that no thread finds the address unmapped.
bool MoveOver(std::byte* from, std::byte* to, size_t bytes);

// Where a store to a file's mapping would raise SIGBUS, these two have the kernel store, and fail.
// Gives storage to mapped pages that hold nothing yet.
int PopulatePages(std::byte* start, size_t bytes);
int CopyIntoMapping(std::byte* to, const void* data, size_t bytes);

}  // namespace tfmon
