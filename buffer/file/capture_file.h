// Keeps a process's capture in files, whatever becomes of the disk, the folder and the process's
// rights.
//
//                  Open                     Seal
//   kInMemory ------------> kRecording <------------> kSealed
//       |                       ^          Unseal
//       +------> kSpare --------+
//      PrepareToLoseAccess     Open
//
// While recording there are two files. The live file, on a tmpfs, is the tables themselves. The
// checkpoint file, in the output folder, names the live file and holds occasional copies. Either
// can be missing: without the first, a kill leaves the latest checkpoint, and without the second,
// no reader finds the first but by the process's pid.
//
// The caller serializes all calls, and holds none of the tables' locks.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "buffer/file/checkpoints.h"
#include "buffer/file/output_files.h"
#include "buffer/file/sealing.h"
#include "buffer/file/storage.h"
#include "buffer/file/tidying.h"

namespace tfmon {

// The threads that write to the tables.
class TableWriters {
 public:
  // Runs `read` while the counts are consistent, and no item is added.
  virtual void WhileLocked(const std::function<void()>& read) = 0;
  // Runs `move` while each other thread can finish at most one change. EBUSY if that cannot be had.
  virtual int WhileFrozen(const std::function<int(bool has_other_threads)>& move) = 0;

 protected:
  ~TableWriters() = default;
};

class CaptureFile {
 public:
  enum class State : uint8_t {
    kInMemory,   // The output folder has nothing of this process's.
    kSpare,      // It has files that are no capture yet, which it could not create later.
    kRecording,  // Its counts reach the files, as far as those could be made.
    kSealed,     // The folder has its final capture.
  };

  struct Options {
    std::string output_folder;
    std::string program;
    std::string live_folder;  // Empty: no live file is wanted.
    std::optional<uint64_t> kept_bytes;
  };

  CaptureFile(Storage& storage, TableWriters& writers, Options options);

  State state() const { return state_; }
  OutputFiles& files() { return files_; }
  // Where a reader finds the capture. Empty if it is nowhere.
  std::string Path() const;
  // Why there is no live file, or no checkpoint. 0 if there is one, or none was wanted.
  int live_error() const { return live_error_; }
  int checkpoint_error() const { return checkpoint_error_; }

  // A fork that has inherited an interpreter can first use TFLite in an invoke. Any other process
  // does so at its start or in a load, which may take longer.
  bool MayOpenInInvoke() const {
    return Load(process().cycles.interpreters_created) + Load(process().cycles.invokes) != 0;
  }
  // The run of a process that writes to the same folder, and has a live file.
  std::optional<RunIdentity> RunOfProcess(uint32_t pid);
  // Sweeps the live folder, and applies TFMON_KEEP for processes that are about to start.
  void Tidy(int new_processes);
  // Creates the files, and begins the first checkpoint. It fails only if the folder has no name for
  // the capture. Inside an invoke or a malloc it must be brief, and leaves the checkpoint to Step.
  int Open(bool must_be_brief);
  // A forked child lets go of its parent's files. This uses no heap, whose lock fork may hold.
  void DisownInChild();
  // Then it begins anew. It moves large tables at once, so that its first invoke need not.
  void RestartInChild();
  // Precedes a change to `user`, or without one, a chroot.
  void PrepareToLoseAccess(std::optional<uid_t> user);

  // Does one bounded step of what is due: putting back a file that was lost, or a checkpoint.
  void Step();
  // These two need no lock. Far behind is by a quarter of the peak, and at least 32 MiB.
  bool IsCheckpointFarBehind() const;
  // Otherwise Step can wait for the next reading of the process's size.
  bool WantsPromptStep() const { return IsCheckpointUnderWay() || pace_.IsDueByInvokes(process()); }
  // Puts back a file that was moved, deleted or truncated.
  void Restore();
  // Writes a checkpoint whole, however long that takes. A final one has all events.
  void CheckpointNow(bool is_final = false);

  // At the process's end: replaces the checkpoint file with the final capture, or else adds that as
  // its last checkpoint. Restore comes first, since the logs go by the capture's name.
  int Seal();
  void TidyAtEnd();
  // The process has gone on after all, as when an exec fails.
  void Unseal();

 private:
  enum class Phase : uint8_t { kIdle, kTouching, kCopying, kChecksumming, kWriting };

  Process& process() const { return *storage_.header; }
  bool IsCheckpointUnderWay() const { return Load(phase_) != Phase::kIdle; }
  LiveName OwnLiveName() const;
  const LiveFolder& ListLiveFolder();
  void MoveToLiveFile();
  void RemoveLiveFile();
  int CreateFiles(bool is_spare);
  void Adopt(File file);
  void DescribeFiles();
  void DiscardIfEmpty();
  template <class Value>
  void TellAncestors(size_t field_offset, Value value) const;

  bool IsRetryDue() const;
  void BeginCheckpoint(bool is_final);
  // Returns the work that it has done, in bytes.
  size_t AdvanceCheckpoint();
  int WriteSlice(const SealedImage& image);
  void EndCheckpoint(int error);

  Storage& storage_;
  TableWriters& writers_;
  Options options_;
  OutputFiles files_;
  State state_ = State::kInMemory;
  bool has_lost_access_ = false;
  int live_error_ = 0;
  std::optional<LiveFolder> live_folder_;  // A listing, which serves until the files are made.
  mutable std::optional<uid_t> user_;      // The one that made the live file.
  uint64_t next_restore_nanoseconds_ = 0;

  CheckpointFile checkpoints_;
  CheckpointPace pace_;
  int checkpoint_error_ = 0;
  Phase phase_ = Phase::kIdle;
  std::optional<SealedImage> image_;
  bool is_final_ = false;
  bool skips_a_step_ = false;
  int64_t copied_peak_bytes_ = 0;
  int64_t checkpointed_peak_bytes_ = 0;
  uint64_t image_offset_ = 0;
  size_t written_bytes_ = 0;
};

}  // namespace tfmon
