// The file on a tmpfs that holds a running process's tables.
//
// The tables are a shared mapping, so that they outlive a kill and other processes can read them.
// A store to a mapping of a disk's file can wait for the disk, or raise SIGBUS. On a tmpfs it can
// do neither, once its page is reserved. The file is sparse, and its pages are reserved as the
// tables come to need them. All of tfmon's files together take at most an eighth of the tmpfs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "buffer/file/file_io.h"
#include "buffer/file/run.h"
#include "buffer/format/directory.h"

namespace tfmon {

inline constexpr const char* kDefaultLiveFolder = "/dev/shm";
inline constexpr size_t kMaxLiveFolderBytes = 150;

// A live file is named tfmon-USER-FOLDER-RUN-ROOT-PID. So the processes of a run find each other,
// and a later one finds what was left of the results in its own output folder.
struct LiveName {
  uint32_t user = 0;
  uint32_t folder_hash = 0;  // Of the output folder's path.
  RunIdentity run;
  uint32_t pid = 0;

  // A name may go on after the pid, if the plain one was taken.
  static std::optional<LiveName> Parse(const char* name);
  std::string PathIn(const std::string& live_folder) const;
};

// How much of a tmpfs tfmon may take.
uint64_t ShareOf(const DiskSpace& space);

// All zeros is the state without a file. The tables' lock guards it.
class LiveFile {
 public:
  // Creates and locks a sparse file, and maps all of it. `file` is for filling it. Of its bytes,
  // `first_bytes` are about to be written. `space` is that of its folder.
  int Create(const std::string& path, const DiskSpace& space, size_t bytes, size_t first_bytes,
             File& file, std::byte*& mapping);
  // Removes the file's name. The mapping stays, and still grows into the chunks that it has.
  void Remove();
  void MarkAsRemoved() { is_removed_ = true; }
  // In a forked child, whose tables are a copy.
  void Forget() { *this = {}; }

  bool IsMapped() const { return size_ != 0; }
  bool HasName() const { return IsMapped() && !is_removed_; }
  // Whether another process has removed or replaced the file.
  bool IsLost() const;
  bool is_locked() const { return is_locked_; }
  uint64_t reserved_bytes() const { return reserved_bytes_; }
  const char* path() const { return path_.data(); }

  // Maps more of the file, and gives its offset. `first_page` is where the file's start is mapped.
  std::byte* Extend(std::byte* first_page, size_t bytes, uint64_t& offset);
  // Lets Extend work after the process has lost the right to open the file.
  void ExtendAhead();

  // The timeline leaves half of the share to the counts.
  enum class Use : uint8_t { kCounts, kTimeline };
  // Makes mapped pages safe to store to.
  int Reserve(std::byte* start, size_t bytes, Use use);

 private:
  File Reopen() const;
  int CheckShare(const DiskSpace& space, uint64_t bytes, Use use) const;
  std::string Folder() const;

  std::array<char, kLivePathBytes> path_{};
  FileIdentity identity_;
  uint64_t size_ = 0;
  uint64_t mapped_bytes_ = 0;
  uint64_t reserved_bytes_ = 0;
  uint64_t share_bytes_ = 0;
  bool is_locked_ = false;
  bool is_removed_ = false;
};

}  // namespace tfmon
