// Estimates the bytes that the process has written to files on a tmpfs, which are RAM that the
// kernel cannot drop.
//
// The kernel counts what a process has written, and how much of that went to a disk. It also counts
// what each tmpfs holds, but not whose that is. So growth of a tmpfs is the process's if it comes
// with at least as many bytes written to no disk, and at most four times as many, as when they pass
// through a pipe first. That holds in any language, and for the children that the process has
// waited for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "buffer/format/layout.h"

namespace tfmon {

class TmpfsWrites {
 public:
  // The first call only notes the state. `now` is in nanoseconds.
  void Read(Process& process, uint64_t now);
  void PaceBy(int64_t threads);

 private:
  struct Mount {
    std::string folder;
    int64_t used_bytes = 0;     // When growth was last given to the process, or to another.
    int64_t written_bytes = 0;  // The process's.
  };

  void ListMounts();
  static int64_t UsedBytesOf(const Mount& mount);

  std::vector<Mount> mounts_;
  std::optional<int64_t> written_at_look_;
  uint64_t wait_nanoseconds_ = 0;
  uint64_t next_reading_ = 0;
};

}  // namespace tfmon
