// Tells whether a file still has the same bytes, without reading them.
#pragma once

#include <sys/stat.h>

#include <cstdint>

namespace tfmon {

struct FileVersion {
  static FileVersion Of(const struct stat64& status) {
    const auto nanoseconds = [](timespec time) {
      return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
    };
    return {status.st_dev, status.st_ino, status.st_size, nanoseconds(status.st_mtim),
            nanoseconds(status.st_ctim)};
  }

  bool IsKnown() const { return (device | inode) != 0; }
  bool IsOfSameFileAs(const FileVersion& other) const {
    return device == other.device && inode == other.inode;
  }

  // A file's times move in ticks, so a write in the same tick as the last one leaves no trace. A
  // tick is 10 ms at most, or 2 s where times have no finer part, as on FAT.
  bool MayChangeUnseen(int64_t unix_nanoseconds) const {
    const int64_t tick = changed_nanoseconds % 10'000'000 == 0 ? 2'000'000'000 : 10'000'000;
    const int64_t age = unix_nanoseconds - changed_nanoseconds;
    return age < 2 * tick && age > -2 * tick;
  }

  bool operator==(const FileVersion&) const = default;

  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t bytes = 0;
  int64_t modified_nanoseconds = 0;
  int64_t changed_nanoseconds = 0;
};

}  // namespace tfmon
