// Tidies up after processes that have ended: their live files on the tmpfs, and their results in
// the output folder. It touches only this user's files, under the names that tfmon gave them.
//
// None of this runs inside an invoke or a malloc.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "buffer/file/file_io.h"
#include "buffer/file/live_file.h"

namespace tfmon {

// The part of its files' names that comes before the pid.
std::string FileNameOf(std::string_view program);

// This user's live files, as they were at one moment.
class LiveFolder {
 public:
  // `own` gives the user and the output folder.
  LiveFolder(std::string path, const LiveName& own);

  // Why the folder cannot be used, or 0.
  int error() const { return error_; }
  const DiskSpace& space() const { return space_; }

  // The run of the process that has this pid, if that writes to the same output folder.
  std::optional<RunIdentity> RunOf(uint32_t pid) const;

  // Seals the captures of processes that have died, and so removes their live files. That is always
  // done for the same output folder. Once the tmpfs holds many files or bytes it is done for any,
  // and a live file that cannot be saved is removed all the same, which leaves its checkpoints.
  void Sweep() const;

 private:
  struct Entry {
    std::string name;
    LiveName parts;
  };

  std::string path_;
  uint32_t folder_hash_;
  int error_ = 0;
  DiskSpace space_;
  std::vector<Entry> entries_;
};

// Seals the captures that were made ready for a change of user or root, whose processes could not.
void SealExtendedCaptures(const std::string& folder);

struct KeepRule {
  std::string program;
  uint64_t bytes = 0;
  std::string own_capture;  // A file's name. It is never removed, and counts once it has ended.
  int new_processes = 0;    // Those that are about to start, and may be killed before they count.
};
// Seals the program's killed captures, and then removes results until the rest fit.
void KeepWithin(const std::string& folder, const KeepRule& rule);

}  // namespace tfmon
