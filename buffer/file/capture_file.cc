#include "buffer/file/capture_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "buffer/format/checksum.h"
#include "buffer/os/time.h"

namespace tfmon {
namespace {

// A step runs inside an invoke or a malloc. It does slices of work until it has done this much, or
// has taken this long.
constexpr size_t kSliceBytes = 64 << 10;
constexpr size_t kMostBytesInAStep = 512 << 10;
constexpr uint64_t kMostNanosecondsInAStep = 120'000;

// A checkpoint has the end of the timeline, which shows what the process was doing.
uint64_t MostEventsIf(bool is_final) { return is_final ? UINT64_MAX : 512; }

constexpr uint64_t kNanosecondsBetweenRestores = 1'000'000'000;

template <size_t kBytes>
void CopyText(std::string_view text, std::array<char, kBytes>& to) {
  to[text.copy(to.data(), kBytes - 1)] = '\0';
}

}  // namespace

CaptureFile::CaptureFile(Storage& storage, TableWriters& writers, Options options)
    : storage_(storage),
      writers_(writers),
      options_(std::move(options)),
      files_(options_.output_folder, options_.program) {}

std::string CaptureFile::Path() const {
  const bool is_readable = state_ == State::kSealed || checkpoints_.HasCheckpoint() ||
                           (checkpoints_.used_bytes() != 0 && storage_.live_file().HasName());
  return is_readable ? files_.PathOf(".tfmon") : "";
}

// The live file.

LiveName CaptureFile::OwnLiveName() const {
  if (!user_) user_ = geteuid();
  return {.user = *user_,
          .folder_hash = Checksum(0, files_.folder().data(), files_.folder().size()),
          .run = {process().run_id.Get().value_or(0),
                  static_cast<uint32_t>(process().root_pid.Get().value_or(0))},
          .pid = process().pid};
}

const LiveFolder& CaptureFile::ListLiveFolder() {
  return live_folder_ ? *live_folder_ : live_folder_.emplace(options_.live_folder, OwnLiveName());
}

std::optional<RunIdentity> CaptureFile::RunOfProcess(uint32_t pid) {
  if (options_.live_folder.empty()) return std::nullopt;
  const std::optional<RunIdentity> run = ListLiveFolder().RunOf(pid);
  if (run) live_folder_.reset();
  return run;
}

void CaptureFile::MoveToLiveFile() {
  if (options_.live_folder.empty()) return;
  // A sweep may have made room since the listing.
  const bool is_space_known =
      live_folder_ && live_folder_->space().used_bytes <= ShareOf(live_folder_->space()) / 2;
  const DiskSpace space =
      is_space_known ? live_folder_->space() : SpaceAt(options_.live_folder.c_str());
  if (!space.is_tmpfs) {
    live_error_ = StatusAt(options_.live_folder.c_str()) ? kNotTmpfs : errno;
    return;
  }
  const std::string path = OwnLiveName().PathIn(options_.live_folder);
  live_error_ = writers_.WhileFrozen([&](bool has_other_threads) {
    return storage_.MoveToLiveFile(path, space, has_other_threads);
  });
}

void CaptureFile::RemoveLiveFile() {
  const Lock lock(storage_.mutex());
  storage_.live_file().Remove();
}

// The parent and the root say in their own logs that another process has the ops. Only a live file
// that has this library's layout, and is that process's, is written to.
template <class Value>
void CaptureFile::TellAncestors(size_t field_offset, Value value) const {
  LiveName name = OwnLiveName();
  if (options_.live_folder.empty() || name.pid == name.run.root_pid) return;
  const auto tell = [&](uint32_t ancestor) {
    name.pid = ancestor;
    const File file(name.PathIn(options_.live_folder).c_str(), O_RDWR | O_NOFOLLOW);
    const std::optional<Stat> status = file.Status();
    const auto has = [&](const auto& expected, size_t offset) {
      auto stored = expected;
      return file.Read(&stored, sizeof stored, offset) &&
             std::memcmp(&stored, &expected, sizeof stored) == 0;
    };
    if (status && status->st_uid == name.user && has(storage_.preamble(), 0) &&
        has(ancestor, Storage::HeaderOffset() + offsetof(Process, pid)))
      file.Write(&value, sizeof value, Storage::HeaderOffset() + field_offset);
  };
  if (FileSizeLimit() < sizeof(Header)) return;
  const auto parent = static_cast<uint32_t>(process().parent_pid.Get().value_or(0));
  if (parent != name.run.root_pid) tell(parent);
  tell(name.run.root_pid);
}

// The start of a capture.

void CaptureFile::Tidy(int new_processes) {
  if (has_lost_access_) return;
  if (!options_.live_folder.empty()) ListLiveFolder().Sweep();
  if (state_ != State::kInMemory) live_folder_.reset();
  if (!options_.kept_bytes || !files_.IsInReach()) return;
  KeepWithin(files_.folder(), {.program = options_.program,
                               .bytes = *options_.kept_bytes,
                               .own_capture = files_.IsClaimed() ? files_.CaptureName() : "",
                               .new_processes = new_processes});
}

void CaptureFile::Adopt(File file) {
  EndCheckpoint(0);
  checkpoints_.Adopt(std::move(file), files_.PathOf(".tfmon"));
  checkpoints_.head().created_unix_nanoseconds = UnixNanoseconds();
  pace_.MakeDue();
  DescribeFiles();
}

// Makes each file name the other. The head reaches the disk when it is next written.
void CaptureFile::DescribeFiles() {
  const LiveFile& live = storage_.live_file();
  CheckpointHead& head = checkpoints_.head();
  head.pid = process().pid;
  head.started_unix_nanoseconds = process().started_unix_nanoseconds;
  head.run_id = process().run_id.Get().value_or(0);
  head.is_spare = state_ == State::kSpare ? 1 : 0;
  head.is_locked = checkpoints_.is_locked() ? 1 : 0;
  head.is_live_file_locked = live.is_locked() ? 1 : 0;
  CopyText(options_.program, head.program);
  CopyText(live.HasName() ? live.path() : "", head.live_path);
  if (!live.HasName()) return;
  storage_.trailer().is_spare = head.is_spare;
  CopyText(files_.PathOf(".tfmon"), storage_.trailer().capture_path);
}

// The live file is closed before the other is opened, so one free descriptor is enough.
int CaptureFile::CreateFiles(bool is_spare) {
  if (!storage_.live_file().HasName()) MoveToLiveFile();
  live_folder_.reset();
  File file;
  const bool is_starting = process().root_pid.Get() == process().pid && process().forked_from == 0;
  const int error = files_.Claim(process().pid, file, is_starting);
  if (error != 0 && is_spare) {
    RemoveLiveFile();
    return error;
  }
  state_ = is_spare ? State::kSpare : State::kRecording;
  if (error == 0) Adopt(std::move(file));
  return error;
}

int CaptureFile::Open(bool must_be_brief) {
  if (state_ == State::kSpare) {
    state_ = State::kRecording;
    DescribeFiles();
  } else if (const int error = CreateFiles(false); error != 0) {
    return error;
  }
  OptionalInt own{};
  own.Set(process().pid);
  TellAncestors(offsetof(Process, worker_pid), own);
  next_restore_nanoseconds_ = MonotonicNanoseconds() + kNanosecondsBetweenRestores;
  skips_a_step_ = must_be_brief;
  if (!skips_a_step_ && checkpoints_.IsAdopted()) {
    BeginCheckpoint(false);
    while (IsCheckpointUnderWay()) AdvanceCheckpoint();
  }
  if (checkpoints_.IsAdopted() && !checkpoints_.HasCheckpoint() &&
      (skips_a_step_ || storage_.live_file().HasName())) {
    if (const int error = checkpoints_.WriteHead(); error != 0) checkpoint_error_ = error;
  }
  checkpoints_.EndCall();
  DiscardIfEmpty();
  return 0;
}

// An empty file would only puzzle a reader. Restore tries again when a checkpoint is next due.
void CaptureFile::DiscardIfEmpty() {
  if (!checkpoints_.IsAdopted() || checkpoints_.used_bytes() != 0) return;
  EndCheckpoint(0);
  unlink(files_.PathOf(".tfmon").c_str());
  checkpoints_.Abandon();
  pace_.OnCheckpoint(process(), 0, MonotonicNanoseconds());
}

void CaptureFile::DisownInChild() {
  checkpoints_.Unmap();
  state_ = State::kInMemory;
  Store(phase_, Phase::kIdle);
}

void CaptureFile::RestartInChild() {
  constexpr uint64_t kMostBytesToMoveInAnInvoke = 256 << 10;
  EndCheckpoint(0);
  checkpoints_.Abandon();
  files_.Forget();
  live_folder_.reset();
  user_.reset();
  has_lost_access_ = is_final_ = false;
  live_error_ = checkpoint_error_ = 0;
  if (MayOpenInInvoke() && storage_.UsedBytes() > kMostBytesToMoveInAnInvoke) MoveToLiveFile();
}

void CaptureFile::PrepareToLoseAccess(std::optional<uid_t> user) {
  if (has_lost_access_ || state_ == State::kSealed) return;
  if (state_ == State::kInMemory && user && files_.IsWritableBy(*user)) {
    // It can make its files when it needs them, and they are then its own.
    RemoveLiveFile();
    live_folder_.reset();
    user_.reset();
    return;
  }
  if (files_.IsInReach()) SealExtendedCaptures(files_.folder());
  if (state_ == State::kInMemory) {
    Tidy(1);
    if (CreateFiles(true) != 0) return;
    checkpoints_.WriteHead();
    DiscardIfEmpty();
    TellAncestors(offsetof(Process, may_have_spares), uint16_t{1});
  } else {
    Restore();
  }
  has_lost_access_ = true;
  checkpoints_.ExtendAhead();
  checkpoints_.EndCall();
  const Lock lock(storage_.mutex());
  storage_.live_file().ExtendAhead();
}

// While the process runs.

void CaptureFile::Restore() {
  if (state_ != State::kRecording || !files_.IsClaimed()) return;
  bool has_changed = false;
  if (!has_lost_access_ && process().has_exited == 0 && storage_.live_file().IsLost() &&
      files_.IsInReach()) {
    // systemd removes a user's files in /dev/shm at logout.
    MoveToLiveFile();
    has_changed = live_error_ == 0;
    if (live_error_ != 0 && live_error_ != EBUSY) {
      const Lock lock(storage_.mutex());
      storage_.live_file().MarkAsRemoved();
    }
    DescribeFiles();
  }
  using enum CheckpointFile::Condition;
  const auto condition = checkpoints_.IsAdopted() ? checkpoints_.Check() : kGone;
  if (condition == kTruncated) {
    EndCheckpoint(0);
    checkpoints_.Reset();
    pace_.MakeDue();
    has_changed = true;
  } else if (File file; condition == kGone && (checkpoints_.IsAdopted() || IsRetryDue()) &&
                        files_.ClaimAgain(process().pid, file) == 0) {
    Adopt(std::move(file));
    has_changed = true;
  }
  if (has_changed && checkpoints_.IsAdopted()) checkpoints_.WriteHead();
  if (condition == kGone) DiscardIfEmpty();
  checkpoints_.EndCall();
}

bool CaptureFile::IsRetryDue() const { return pace_.IsDue(process(), MonotonicNanoseconds()); }

bool CaptureFile::IsCheckpointFarBehind() const {
  constexpr int64_t kLeastGapBytes = 32 << 20;
  const int64_t peak_bytes = Load(process().totals.all.peak_bytes);
  return peak_bytes - Load(checkpointed_peak_bytes_) > std::max(peak_bytes / 4, kLeastGapBytes);
}

void CaptureFile::Step() {
  if (state_ != State::kRecording || Load(process().has_exited) != 0) return;
  if (std::exchange(skips_a_step_, false)) return;
  const uint64_t start = MonotonicNanoseconds();
  if (!IsCheckpointUnderWay()) {
    if (start >= next_restore_nanoseconds_) {
      next_restore_nanoseconds_ = start + kNanosecondsBetweenRestores;
      Restore();
    }
    if (!pace_.IsDue(process(), start)) return;
    if (!checkpoints_.IsAdopted()) {
      // The folder has refused the file so far, and this was the time to try it again.
      Restore();
      if (!checkpoints_.IsAdopted()) pace_.OnCheckpoint(process(), 0, start);
      return;
    }
    BeginCheckpoint(false);
  }
  size_t bytes = 0;
  while (IsCheckpointUnderWay() && bytes < kMostBytesInAStep &&
         (bytes == 0 || MonotonicNanoseconds() - start < kMostNanosecondsInAStep)) {
    bytes += AdvanceCheckpoint();
  }
  checkpoints_.EndCall();
}

void CaptureFile::CheckpointNow(bool is_final) {
  if (state_ != State::kRecording || !checkpoints_.IsAdopted()) return;
  BeginCheckpoint(is_final);
  while (IsCheckpointUnderWay()) AdvanceCheckpoint();
  checkpoints_.EndCall();
}

void CaptureFile::BeginCheckpoint(bool is_final) {
  constexpr uint64_t kLeastSlackBytes = 2048;
  is_final_ = is_final;
  written_bytes_ = 0;
  // The tables can grow before they are copied.
  const uint64_t bytes = SealedImage::BytesFor(storage_, MostEventsIf(is_final));
  image_.emplace(bytes + bytes / 8 + kLeastSlackBytes);
  Store(phase_, Phase::kTouching);
  if (!image_->HasMemory()) EndCheckpoint(ENOMEM);
}

size_t CaptureFile::AdvanceCheckpoint() {
  if (!image_) return 0;
  SealedImage& image = *image_;
  size_t work = kSliceBytes;
  switch (phase_) {
    case Phase::kIdle:
      break;
    case Phase::kTouching:
      if (image.Touch(kSliceBytes)) Store(phase_, Phase::kCopying);
      break;
    case Phase::kCopying: {
      bool is_copied = false;
      writers_.WhileLocked([&] { is_copied = image.Copy(storage_, MostEventsIf(is_final_)); });
      if (!is_copied) {
        BeginCheckpoint(is_final_);
        break;
      }
      if (!is_final_) image.MarkAsCheckpoint(UnixNanoseconds());
      pace_.OnCheckpoint(process(), image.bytes().size(), MonotonicNanoseconds());
      copied_peak_bytes_ = Load(process().totals.all.peak_bytes);
      work = image.bytes().size();
      Store(phase_, Phase::kChecksumming);
      break;
    }
    case Phase::kChecksumming:
      if (image.Checksum(kSliceBytes)) Store(phase_, Phase::kWriting);
      break;
    case Phase::kWriting:
      if (const int error = WriteSlice(image); error != 0 || written_bytes_ == image.bytes().size())
        EndCheckpoint(error);
      break;
  }
  return work;
}

int CaptureFile::WriteSlice(const SealedImage& image) {
  const std::span<const std::byte> bytes = image.bytes();
  if (written_bytes_ == 0) {
    if (const int error = checkpoints_.Place(bytes.size(), image_offset_)) return error;
  }
  const auto slice =
      bytes.subspan(written_bytes_, std::min(kSliceBytes, bytes.size() - written_bytes_));
  if (const int error = checkpoints_.Write(slice, image_offset_ + written_bytes_)) return error;
  written_bytes_ += slice.size();
  if (written_bytes_ < bytes.size()) return 0;
  Store(checkpointed_peak_bytes_, copied_peak_bytes_);
  checkpoints_.head().has_ended_well =
      process().has_exited != 0 && process().exit_status.Get().value_or(0) == 0 ? 1 : 0;
  checkpoint_error_ = checkpoints_.Commit({image_offset_, bytes.size(), image.checksum()});
  return checkpoint_error_;
}

void CaptureFile::EndCheckpoint(int error) {
  image_.reset();
  Store(phase_, Phase::kIdle);
  if (error == ENOMEM) pace_.OnCheckpoint(process(), 0, MonotonicNanoseconds());
  // A file that was moved or truncated is no fault of the disk's, and Restore mends it.
  if (error == ENOENT || error == ESTALE) {
    next_restore_nanoseconds_ = 0;
  } else if (error != 0) {
    checkpoint_error_ = error;
  }
}

// The end.

int CaptureFile::Seal() {
  if (state_ == State::kInMemory || !files_.IsClaimed()) RemoveLiveFile();
  if (state_ == State::kInMemory || state_ == State::kSpare || !files_.IsClaimed()) return 0;
  EndCheckpoint(0);
  const int error = files_.Replace(".tfmon", [&](const File& file) {
    int write_error = 0;
    writers_.WhileLocked(
        [&] { write_error = WriteSealed(storage_, file, checkpoints_.used_bytes()); });
    return write_error;
  });
  if (error != 0) {
    // The live file stays for a later process to seal, but it does not outlast a reboot.
    CheckpointNow(true);
    if (checkpoints_.used_bytes() == 0) RemoveLiveFile();
    return error;
  }
  state_ = State::kSealed;
  RemoveLiveFile();
  return 0;
}

void CaptureFile::TidyAtEnd() {
  if (state_ == State::kInMemory || state_ == State::kSpare) return;
  const bool has_spares = Load(process().may_have_spares) != 0;
  if (has_spares && files_.IsInReach()) SealExtendedCaptures(files_.folder());
  if (has_spares || process().worker_pid.Get() || options_.kept_bytes) Tidy(0);
}

void CaptureFile::Unseal() {
  if (state_ == State::kRecording && is_final_) CheckpointNow();
  if (state_ != State::kSealed) return;
  if (!storage_.live_file().HasName()) MoveToLiveFile();
  // The sealed capture stays until the new checkpoint file is whole.
  const std::string path = files_.PathOf(".tfmon");
  const std::string temporary = path + ".tmp";
  File file = File::Create(temporary.c_str());
  state_ = State::kRecording;
  int error = file.IsOpen() ? 0 : errno;
  if (error == 0) {
    Adopt(std::move(file));
    checkpoint_error_ = 0;
    CheckpointNow();
    error = checkpoint_error_;
    if (error == 0 && rename(temporary.c_str(), path.c_str()) != 0) error = errno;
    if (error != 0) unlink(temporary.c_str());
  }
  if (error == 0) return;
  checkpoints_.Abandon();
  RemoveLiveFile();
  state_ = State::kSealed;
}

}  // namespace tfmon
