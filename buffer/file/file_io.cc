#include "buffer/file/file_io.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "buffer/os/pages.h"
#include "buffer/os/sync.h"

namespace tfmon {
namespace {

std::byte* OrNull(void* pages) {
  return pages == MAP_FAILED ? nullptr : static_cast<std::byte*>(pages);
}

DiskSpace SpaceFrom(const struct statfs64& disk) {
  constexpr uint64_t kLargestReserveBytes = 256 << 20;
  constexpr uint64_t kLargestReserveFiles = 1024;
  constexpr auto kOverlayMagic = 0x794C7630;  // Old kernel headers lack it.
  const uint64_t block = disk.f_frsize != 0 ? disk.f_frsize : disk.f_bsize;
  DiskSpace space{.total_bytes = disk.f_blocks * block,
                  .used_bytes = (disk.f_blocks - disk.f_bfree) * block,
                  .is_tmpfs = disk.f_type == TMPFS_MAGIC,
                  .is_overlay = disk.f_type == kOverlayMagic};
  if (disk.f_blocks == 0) return space;
  const uint64_t reserve = std::min(space.total_bytes / 10, kLargestReserveBytes);
  const bool has_inodes =
      disk.f_ffree >= std::min<uint64_t>(disk.f_files / 10, kLargestReserveFiles);
  const auto available = static_cast<int64_t>(std::min<uint64_t>(disk.f_bavail * block, INT64_MAX));
  space.room_bytes = has_inodes ? available - static_cast<int64_t>(reserve) : -1;
  return space;
}

}  // namespace

const char* DescribeError(int error) {
  switch (error) {
    case kWithinReserve:
      return "No space left outside the reserve (a tenth of the disk, at most 256 MiB)";
    case kOutsideRoot:
      return "Outside the process's new root";
    case kNotTmpfs:
      return "Not a tmpfs";
    case kShareUsedUp:
      return "tfmon's share of it, an eighth, is used up";
    default:
      return std::strerror(error);
  }
}

File::File(const char* path, int flags)
    : number_(open64(path, flags | O_CLOEXEC | O_NONBLOCK, 0600)) {}

File::File(const File& folder, const char* name, int flags, mode_t mode)
    : number_(openat64(folder.number_, name, flags | O_CLOEXEC | O_NONBLOCK, mode)) {}

File File::Create(const char* path) { return {path, O_RDWR | O_CREAT | O_EXCL | O_NOFOLLOW}; }

File::~File() {
  const int error = errno;
  Close();
  errno = error;
}

int File::Close() { return IsOpen() && close(std::exchange(number_, -1)) != 0 ? errno : 0; }

std::optional<Stat> File::Status() const {
  Stat status{};
  return IsOpen() && fstat64(number_, &status) == 0 ? std::optional(status) : std::nullopt;
}

bool File::Read(void* data, size_t bytes, uint64_t offset) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t read = pread64(number_, static_cast<char*>(data) + done, bytes - done,
                                 static_cast<off64_t>(offset + done));
    if (read == 0 || (read < 0 && errno != EINTR)) return false;
    if (read > 0) done += read;
  }
  return true;
}

int File::Write(const void* data, size_t bytes, uint64_t offset) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t written = pwrite64(number_, static_cast<const char*>(data) + done, bytes - done,
                                     static_cast<off64_t>(offset + done));
    if (written == 0) return ENOSPC;
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) done += written;
  }
  return 0;
}

bool File::LockAsWriter() const { return flock(number_, LOCK_EX | LOCK_NB) == 0; }

bool File::IsLockedByWriter() const {
  if (flock(number_, LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  flock(number_, LOCK_UN);
  return false;
}

std::optional<Stat> StatusAt(const char* path) {
  Stat status{};
  return lstat64(path, &status) == 0 ? std::optional(status) : std::nullopt;
}

void ForEachName(const File& folder, std::span<uint64_t> buffer, int most_reads,
                 bool ends_at_short_read, const std::function<void(const char*)>& visit) {
  const auto* start = reinterpret_cast<const char*>(buffer.data());
  for (int reads = 0; reads < most_reads; ++reads) {
    const long bytes = syscall(SYS_getdents64, folder.number(), start, buffer.size_bytes());
    if (bytes <= 0) return;
    for (const char* next = start; next < start + bytes;
         next += reinterpret_cast<const dirent64*>(next)->d_reclen) {
      visit(next + offsetof(dirent64, d_name));
    }
    if (ends_at_short_read && bytes + sizeof(dirent64) <= buffer.size_bytes()) return;
  }
}

std::vector<std::string> NamesIn(const std::string& folder) {
  std::vector<std::string> names;
  std::vector<uint64_t> buffer(2000);
  ForEachName(File(folder.c_str(), O_RDONLY | O_DIRECTORY), buffer, INT_MAX, false,
              [&](const char* name) { names.emplace_back(name); });
  return names;
}

uint64_t FileSizeLimit() {
  rlimit64 limit{};
  return getrlimit64(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

DiskSpace SpaceOf(const File& file) {
  struct statfs64 disk{};
  return fstatfs64(file.number(), &disk) == 0 ? SpaceFrom(disk) : DiskSpace{};
}

DiskSpace SpaceAt(const char* path) {
  struct statfs64 disk{};
  return statfs64(path, &disk) == 0 ? SpaceFrom(disk) : DiskSpace{};
}

int CheckRoom(const File& file, uint64_t bytes, uint64_t freed_bytes) {
  if (bytes > FileSizeLimit()) return EFBIG;
  if (bytes <= freed_bytes) return 0;
  const uint64_t taken = (bytes - freed_bytes + PageBytes() - 1) & -uint64_t{PageBytes()};
  return static_cast<int64_t>(taken) > SpaceOf(file).room_bytes ? kWithinReserve : 0;
}

uint64_t AddHole(const File& file, uint64_t bytes, int64_t room_bytes) {
  constexpr int64_t kHoleBytes = 64 << 20;
  const uint64_t size = std::min(bytes + std::clamp<int64_t>(room_bytes, 0, kHoleBytes),
                                 std::max(bytes, FileSizeLimit()));
  return size > bytes && ftruncate64(file.number(), static_cast<off64_t>(size)) == 0 ? size : bytes;
}

int ReplaceFile(const std::string& path, const std::function<int(const File&)>& write) {
  const std::string temporary = path + ".tmp";
  File file = File::Create(temporary.c_str());
  if (!file.IsOpen() && errno == EEXIST && unlink(temporary.c_str()) == 0)
    file = File::Create(temporary.c_str());
  if (!file.IsOpen()) return errno;
  int error = write(file);
  if (const int late_error = file.Close(); error == 0) error = late_error;
  if (error == 0 && rename(temporary.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(temporary.c_str());
  return error;
}

std::byte* MapCapturePages(size_t bytes) {
  constexpr size_t kHugePageBytes = 2 << 20;
  std::byte* pages = OrNull(SystemMap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                      MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  if (pages == nullptr) return static_cast<std::byte*>(MapOwnPages(bytes));
  // The pages are used sparsely, and a huge page or a core dump would fill them all.
  if (bytes >= kHugePageBytes) {
    madvise(pages, bytes, MADV_DONTDUMP);
    madvise(pages, bytes, MADV_NOHUGEPAGE);
  }
  return pages;
}

std::byte* MapShared(const File& file, uint64_t offset, size_t bytes, int protection) {
  return OrNull(SystemMap(nullptr, bytes, protection, MAP_SHARED, file.number(),
                          static_cast<int64_t>(offset)));
}

std::byte* MapAgain(std::byte* start, size_t bytes) {
  return OrNull(SystemRemap(start, 0, bytes, MREMAP_MAYMOVE, nullptr));
}

bool MoveOver(std::byte* from, std::byte* to, size_t bytes) {
  return SystemRemap(from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to) != MAP_FAILED;
}

int PopulatePages(std::byte* start, size_t bytes) {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, of Linux 5.14.
  constexpr size_t kSignalSetBytes = 8;
  // qemu-user accepts any advice and does nothing, but it also accepts one that does not exist.
  static constinit int is_advice_real = -1;
  if (Load(is_advice_real) < 0) Store(is_advice_real, madvise(start, bytes, -1) != 0 ? 1 : 0);
  if (Load(is_advice_real) != 0 && madvise(start, bytes, kPopulateWrite) == 0) return 0;
  // Asking for the signal mask is the cheapest way to have an older kernel store to a page.
  for (std::byte* page = start; page < start + bytes; page += PageBytes()) {
    if (syscall(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, page, kSignalSetBytes) != 0) return ENOSPC;
    std::memset(page, 0, kSignalSetBytes);
  }
  return 0;
}

int CopyIntoMapping(std::byte* to, const void* data, size_t bytes) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return errno;
  size_t done = 0;
  while (done < bytes) {
    const ssize_t written = write(ends[1], static_cast<const char*>(data) + done, bytes - done);
    if (written <= 0 || read(ends[0], to + done, written) != written) break;
    done += written;
  }
  for (const int end : ends) close(end);
  return done == bytes ? 0 : EIO;
}

}  // namespace tfmon
