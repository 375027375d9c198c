// The checkpoint file: what the output folder holds while a process runs, and after a kill.
//
//   | head | checkpoint | checkpoint |
//
// The head names the live file, which has the exact counts, and the places of the two latest
// checkpoints, for when the live file is gone. A checkpoint is a sealed capture. A new one goes
// where it does not touch the latest, and only then does the head name it. Nothing is synced, so a
// power loss can keep any subset of these writes: the checksums show which checkpoint is whole.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "buffer/file/file_io.h"
#include "buffer/format/directory.h"
#include "buffer/format/layout.h"

namespace tfmon {

// Empty unless the file begins with a head that is whole.
std::optional<CheckpointHead> ReadCheckpointHead(const File& file);

// The writer's side of the file. It writes through a descriptor, which it opens anew in each call
// of the host's, or else through a mapping that the kernel stores to.
class CheckpointFile {
 public:
  // Takes a new, empty file. Its head is written with the first checkpoint, or by WriteHead.
  void Adopt(File file, std::string path);
  // Drops the mapping, and with it the lock.
  void Unmap();
  void Abandon();
  // Closes the descriptor before control returns to the host.
  void EndCall() { file_ = {}; }

  bool IsAdopted() const { return !path_.empty(); }
  // Whether the lock shows readers that the writer lives.
  bool is_locked() const { return is_locked_; }
  bool HasCheckpoint() const { return head_.checkpoints[0].bytes != 0; }
  uint64_t used_bytes() const { return used_bytes_; }
  CheckpointHead& head() { return head_; }

  enum class Condition : uint8_t { kIntact, kTruncated, kGone };
  // A file that the process may no longer look at counts as intact.
  Condition Check() const;
  // Starts again in a file that was truncated.
  void Reset();
  // Lets writes go on after the process has lost the right to open the file.
  void ExtendAhead();

  // A checkpoint is written by Place, any number of calls of Write, and Commit.
  int Place(uint64_t bytes, uint64_t& offset);
  int Write(std::span<const std::byte> bytes, uint64_t offset);
  int Commit(const CheckpointPlace& place);
  int WriteHead();

 private:
  int Reopen();

  std::string path_;
  File file_;
  FileIdentity identity_;
  std::byte* first_page_ = nullptr;  // Mapped without access: the process never stores to it.
  CheckpointHead head_{};
  std::optional<DiskSpace> space_at_creation_;  // It serves the first checkpoint.
  uint64_t used_bytes_ = 0;
  uint64_t extended_bytes_ = 0;  // The file's size with its hole, if it has one.
  bool is_locked_ = false;
};

// Decides when a checkpoint is due. Checkpoints follow growth, since that is what leads to a kill,
// and are otherwise rare, since an SD card wears with each.
class CheckpointPace {
 public:
  bool IsDue(const Process& process, uint64_t now) const;
  // Needs no lock, and no reading of the clock or the RSS.
  bool IsDueByInvokes(const Process& process) const {
    return Load(process.cycles.invokes) >= Load(next_invokes_);
  }
  void MakeDue() { Store(next_invokes_, 0); }
  // Follows each attempt, whether or not it has succeeded.
  void OnCheckpoint(const Process& process, uint64_t bytes, uint64_t now);

 private:
  int64_t next_peak_bytes_ = 0;
  int64_t next_unevictable_bytes_ = 0;
  uint64_t next_invokes_ = 0;
  uint64_t next_nanoseconds_ = 0;
};

// The time that a writer must wait after `bytes`, if it is to write at most `bytes_a_day`. It
// allows for whole pages, and for the file system's own records.
uint64_t NanosecondsToWaitAfter(uint64_t bytes, uint64_t bytes_a_day);

}  // namespace tfmon
