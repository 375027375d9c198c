// A capture as another process finds it: whose it is, where its exact counts are, and whether its
// writer lives. The command and the library, which tidies up after other processes, share this.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "buffer/file/file_io.h"
#include "buffer/format/directory.h"
#include "buffer/format/layout.h"

namespace tfmon {

// What the start of a capture says of its process.
struct CaptureHead {
  uint32_t pid = 0;
  uint64_t started_unix_nanoseconds = 0;
  int64_t run_id = 0;
  bool is_sealed = false;
  bool is_spare = false;        // Made ahead of need, by a process that has not used TFLite.
  bool is_incomplete = false;   // The live file could not grow.
  bool has_ended_well = false;  // It exited with status 0.

  bool IsOfSameProcess(const CaptureHead& other) const {
    return pid == other.pid && started_unix_nanoseconds == other.started_unix_nanoseconds;
  }
};

class StoredCapture {
 public:
  // A process in a container has its own /dev/shm, which /proc leads to. Looking there takes a
  // system call for each process on the machine.
  enum class Search : uint8_t { kHere, kInContainers };

  // `path` is a sealed capture, a checkpoint file or a live file.
  explicit StoredCapture(const std::string& path, Search search = Search::kHere);

  // Why the path could not be opened, or 0.
  int error() const { return error_; }
  const File& file() const { return file_; }
  const Stat& status() const { return status_; }
  // Empty unless the file is a capture of format 3 or later.
  const std::optional<CaptureHead>& head() const { return head_; }
  // Empty unless it is a checkpoint file.
  const std::optional<CheckpointHead>& checkpoints() const { return checkpoints_; }
  // The live file that a checkpoint file names. It is closed if that is gone or out of reach.
  const File& live_file() const { return live_file_; }
  const std::string& live_path() const { return live_path_; }

  // False for a copy of the checkpoint file, which must leave the live file to the original.
  bool OwnsLiveFile() const;

  // The one test of whether the capture's process runs. It was made as the files were opened, so
  // if it is false, they no longer change.
  bool is_writer_alive() const { return is_writer_alive_; }

  // Replaces a checkpoint file with a sealed capture, and removes its live file. A spare is
  // removed. `amend` may change the process's record, in which case a sealed capture is rewritten
  // too. This touches only the user's own files, and only after their process has ended.
  int Seal(const std::function<void(Process&)>& amend = nullptr) const;

 private:
  void Open(Search search);
  bool OpenLiveFile(const std::string& path);
  bool TestWriter() const;

  std::string path_;
  int error_ = 0;
  File file_;
  Stat status_{};
  std::optional<CaptureHead> head_;
  std::optional<CheckpointHead> checkpoints_;
  File live_file_;
  std::string live_path_;
  bool is_writer_alive_ = false;
};

// What a live file says of its capture in the output folder. Empty if it is not a live file.
std::optional<std::string> CapturePathIn(const File& live_file);

// The disk that a file takes. A hole that was made ahead of need does not count.
uint64_t DiskBytesOf(const Stat& status);

}  // namespace tfmon
