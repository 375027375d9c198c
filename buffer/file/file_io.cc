// Reserves, writes and maps a capture's pages.
#include "buffer/file/file_io.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "buffer/os/pages.h"

namespace tfmon {
namespace {

std::byte* OrNull(void* pages) {
  return pages == MAP_FAILED ? nullptr : static_cast<std::byte*>(pages);
}

}  // namespace

const char* DescribeError(int error) {
  if (error == kWithinReserve)
    return "No space left outside the reserve (a tenth of the disk, at most 256 MiB)";
  return error == kOutsideRoot ? "Outside the process's new root" : std::strerror(error);
}

int64_t RoomOnDisk(int file) {
  constexpr uint64_t kLargestReserveBytes = 256 << 20;
  constexpr uint64_t kLargestReserveFiles = 1024;
  struct statfs64 disk{};
  if (fstatfs64(file, &disk) != 0 || disk.f_blocks == 0) return INT64_MAX;
  if (disk.f_ffree < std::min<uint64_t>(disk.f_files / 10, kLargestReserveFiles)) return -1;
  const uint64_t block = disk.f_frsize != 0 ? disk.f_frsize : disk.f_bsize;
  const uint64_t reserve = std::min<uint64_t>(disk.f_blocks * block / 10, kLargestReserveBytes);
  return static_cast<int64_t>(std::min<uint64_t>(disk.f_bavail * block, INT64_MAX)) -
         static_cast<int64_t>(reserve);
}

uint64_t FileSizeLimit() {
  rlimit64 limit{};
  return getrlimit64(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

int CheckRoom(int file, uint64_t offset, uint64_t bytes, uint64_t freed_bytes) {
  if (offset + bytes > FileSizeLimit()) return EFBIG;
  if (bytes <= freed_bytes) return 0;
  const uint64_t taken = (bytes - freed_bytes + PageBytes() - 1) & -uint64_t{PageBytes()};
  return static_cast<int64_t>(taken) > RoomOnDisk(file) ? kWithinReserve : 0;
}

int ReserveDisk(int file, uint64_t offset, uint64_t bytes) {
  if (const int error = CheckRoom(file, offset, bytes); error != 0) return error;
  int error = EINTR;
  while (error == EINTR) {
    error = posix_fallocate64(file, static_cast<off64_t>(offset), static_cast<off64_t>(bytes));
  }
  return error;
}

int WriteAt(int file, const void* data, size_t bytes, uint64_t offset) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t written = pwrite64(file, static_cast<const char*>(data) + done, bytes - done,
                                     static_cast<off64_t>(offset + done));
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) done += written;
  }
  return 0;
}

// Where a store of the process's would raise SIGBUS, one of the kernel's fails. MADV_POPULATE_WRITE
// does the same, but only since Linux 5.14.
int ReserveMapped(std::byte* start, size_t bytes) {
  constexpr size_t kSignalSetBytes = 8;
  for (std::byte* page = start; page < start + bytes; page += PageBytes()) {
    if (syscall(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, page, kSignalSetBytes) != 0) return ENOSPC;
    std::memset(page, 0, kSignalSetBytes);
  }
  madvise(start, bytes, MADV_DONTNEED);  // They stay in the file, and leave the RSS.
  return 0;
}

int CreateExclusively(const std::string& path) {
  return open64(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600);
}

int ReplaceFile(const std::string& path, const std::function<int(int)>& write) {
  const std::string temporary = path + ".tmp";
  unlink(temporary.c_str());
  const int file = CreateExclusively(temporary);
  if (file < 0) return errno;
  int error = write(file);
  if (close(file) != 0 && error == 0) error = errno;
  if (error == 0 && rename(temporary.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(temporary.c_str());
  return error;
}

std::byte* MapCapturePages(size_t bytes) {
  std::byte* pages = OrNull(SystemMap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                      MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  if (pages == nullptr) return static_cast<std::byte*>(MapOwnPages(bytes));
  madvise(pages, bytes, MADV_DONTDUMP);
  // They are used sparsely: a huge page would make all of them resident.
  if (bytes >= (size_t{1} << 20)) madvise(pages, bytes, MADV_NOHUGEPAGE);
  return pages;
}

std::byte* MapShared(int file, uint64_t offset, size_t bytes) {
  std::byte* pages = OrNull(SystemMap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file,
                                      static_cast<int64_t>(offset)));
  // Read-ahead would fill the page cache with zeros, in large units that are written back whole.
  if (pages != nullptr) madvise(pages, bytes, MADV_RANDOM);
  return pages;
}

std::byte* MapAgain(std::byte* start, size_t bytes) {
  return OrNull(SystemRemap(start, 0, bytes, MREMAP_MAYMOVE, nullptr));
}

bool MoveOver(std::byte* from, std::byte* to, size_t bytes) {
  return SystemRemap(from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to) != MAP_FAILED;
}

}  // namespace tfmon
