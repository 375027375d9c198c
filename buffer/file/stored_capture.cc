#include "buffer/file/stored_capture.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <ctime>
#include <memory>

#include "buffer/file/checkpoints.h"
#include "buffer/file/live_file.h"
#include "buffer/file/sealing.h"
#include "buffer/os/short_file.h"
#include "buffer/os/time.h"

namespace tfmon {
namespace {

constexpr uint32_t kFirstFormatWithDirectory = 3;

std::optional<Preamble> ReadPreambleOf(const File& file) {
  Preamble preamble{};
  const bool is_valid = file.Read(&preamble, sizeof preamble, 0) && preamble.magic == kMagic &&
                        preamble.format_version >= kFirstFormatWithDirectory &&
                        preamble.format_version <= kFormatVersion;
  return is_valid ? std::optional(preamble) : std::nullopt;
}

// A live file's trailer follows its directory.
uint64_t TrailerOffsetOf(const Preamble& preamble) {
  return preamble.directory_offset + uint64_t{preamble.table_count} * preamble.entry_bytes;
}

// Reads the head of a sealed capture or a live file. The process is the first table of both.
std::optional<CaptureHead> ReadTablesHead(const File& file) {
  const std::optional<Preamble> preamble = ReadPreambleOf(file);
  TableEntry entry{};
  const auto process = std::make_unique<Process>();
  if (!preamble || !file.Read(&entry, sizeof entry, preamble->directory_offset) ||
      entry.name != SpecOf(Table::kProcess).name ||
      !file.Read(process.get(), std::min<size_t>(entry.item_bytes, sizeof(Process)),
                 entry.chunk_offsets[0]))
    return std::nullopt;
  return CaptureHead{
      .pid = process->pid,
      .started_unix_nanoseconds = process->started_unix_nanoseconds,
      .run_id = process->run_id.Get().value_or(0),
      .is_sealed = preamble->is_sealed != 0,
      .is_incomplete = (process->limitations & BitOf(Limitation::kFileIncomplete)) != 0,
      .has_ended_well = process->has_exited != 0 && process->exit_status.Get().value_or(0) == 0};
}

// A pid alone proves nothing, since it is reused, and differs between namespaces. But a process
// that took the pid over started after the writer made its file.
bool HasProcessLike(const CheckpointHead& head) {
  constexpr int kFieldsFromStateToStart = 19;
  const auto text = ReadShortFile<512>(("/proc/" + std::to_string(head.pid) + "/stat").c_str());
  const std::string name =
      " (" + std::string(head.program.data(), strnlen(head.program.data(), head.program.size())) +
      ") ";
  const char* field = std::strstr(text.data(), name.c_str());
  if (field == nullptr) return false;
  field += name.size();
  if (*field == 'Z') return false;
  for (int skipped = 0; skipped < kFieldsFromStateToStart && field != nullptr; ++skipped)
    field = std::strchr(field + 1, ' ');
  timespec uptime{};
  if (field == nullptr || clock_gettime(CLOCK_BOOTTIME, &uptime) != 0) return false;
  constexpr int64_t kSecond = 1'000'000'000;
  const int64_t boot = UnixNanoseconds() - (uptime.tv_sec * kSecond + uptime.tv_nsec);
  const int64_t start = std::strtoll(field, nullptr, 10) * (kSecond / sysconf(_SC_CLK_TCK));
  return boot + start <= head.created_unix_nanoseconds;
}

// Keeps two processes from sealing one capture at once. It is not the writer's kind of lock, which
// would make the capture read as running.
File LockForSealing(const std::string& path) {
  File file(path.c_str(), O_RDWR | O_NOFOLLOW);
  struct flock whole{};
  whole.l_type = F_WRLCK;
  const bool is_taken = file.IsOpen() && fcntl(file.number(), F_SETLK, &whole) != 0 &&
                        (errno == EAGAIN || errno == EACCES);
  if (is_taken) errno = EBUSY;
  return is_taken ? File() : std::move(file);
}

}  // namespace

StoredCapture::StoredCapture(const std::string& path, Search search) : path_(path) {
  // At its end a process replaces its checkpoint file, and then removes its live file. A reader
  // that came between the two would take it for killed.
  constexpr int kAttempts = 3;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Open(search);
    if (!checkpoints_ || is_writer_alive_ || live_file_.IsOpen()) return;
    if (Stat now{};
        stat64(path.c_str(), &now) != 0 || FileIdentity::Of(now) == FileIdentity::Of(status_))
      return;
  }
}

void StoredCapture::Open(Search search) {
  head_.reset();
  checkpoints_.reset();
  file_ = File(path_.c_str(), O_RDONLY);
  const std::optional<Stat> status = file_.Status();
  error_ = status ? 0 : errno;
  if (!status) return;
  status_ = *status;
  if (!S_ISREG(status_.st_mode)) return;
  checkpoints_ = ReadCheckpointHead(file_);
  if (!checkpoints_) {
    head_ = ReadTablesHead(file_);
  } else if (checkpoints_->preamble.format_version <= kFormatVersion) {
    head_ = {.pid = checkpoints_->pid,
             .started_unix_nanoseconds = checkpoints_->started_unix_nanoseconds,
             .run_id = checkpoints_->run_id,
             .is_spare = checkpoints_->is_spare != 0,
             .has_ended_well = checkpoints_->has_ended_well != 0};
    const std::string live_path = checkpoints_->live_path.data();
    const bool is_named = live_path.starts_with('/') &&
                          LiveName::Parse(&live_path[live_path.rfind('/') + 1]).has_value();
    if (is_named && !OpenLiveFile(live_path) && search == Search::kInContainers) {
      for (const std::string& name : NamesIn("/proc")) {
        if (name[0] >= '1' && name[0] <= '9' && OpenLiveFile("/proc/" + name + "/root" + live_path))
          break;
      }
    }
  } else {
    checkpoints_.reset();
  }
  is_writer_alive_ = TestWriter();
  // The writer may have added a checkpoint before it died.
  if (checkpoints_ && !is_writer_alive_)
    checkpoints_ = ReadCheckpointHead(file_).value_or(*checkpoints_);
}

// Anyone can make a file of that name once it is gone, so it must be the same user's, or root's
// from before a change of user, and describe the same process.
bool StoredCapture::OpenLiveFile(const std::string& path) {
  File file(path.c_str(), O_RDONLY | O_NOFOLLOW);
  const std::optional<Stat> status = file.Status();
  if (!status || !S_ISREG(status->st_mode) ||
      (status->st_uid != status_.st_uid && status->st_uid != 0))
    return false;
  const std::optional<CaptureHead> live = ReadTablesHead(file);
  const std::optional<Preamble> preamble = ReadPreambleOf(file);
  uint32_t is_spare = 0;
  if (!head_ || !live || !preamble || !live->IsOfSameProcess(*head_) ||
      !file.Read(&is_spare, sizeof is_spare,
                 TrailerOffsetOf(*preamble) + offsetof(LiveTrailer, is_spare)))
    return false;
  head_ = live;
  head_->is_spare = is_spare != 0;
  live_file_ = std::move(file);
  live_path_ = path;
  return true;
}

bool StoredCapture::TestWriter() const {
  if (head_ && head_->is_sealed) return false;
  if (file_.IsLockedByWriter() || (live_file_.IsOpen() && live_file_.IsLockedByWriter()))
    return true;
  if (!checkpoints_) return false;
  const bool has_seen_lock = checkpoints_->is_locked != 0 ||
                             (live_file_.IsOpen() && checkpoints_->is_live_file_locked != 0);
  return !has_seen_lock && HasProcessLike(*checkpoints_);
}

bool StoredCapture::OwnsLiveFile() const {
  const std::optional<std::string> named = CapturePathIn(live_file_);
  if (!named) return false;
  const std::optional<Stat> status = StatusAt(named->c_str());
  return !status || FileIdentity::Of(*status) == FileIdentity::Of(status_);
}

int StoredCapture::Seal(const std::function<void(Process&)>& amend) const {
  if (!head_ || (!checkpoints_ && !head_->is_sealed)) return EINVAL;
  if (head_->is_sealed && !amend) return 0;
  if (is_writer_alive_) return EBUSY;
  if (status_.st_uid != geteuid()) return EPERM;
  const File lock = LockForSealing(path_);
  if (!lock.IsOpen()) return errno;
  const std::optional<Stat> now = StatusAt(path_.c_str());
  if (!now || FileIdentity::Of(*now) != FileIdentity::Of(status_)) return ESTALE;
  const bool owns_live_file = OwnsLiveFile();
  int error = 0;
  if (head_->is_spare) {
    if (unlink(path_.c_str()) != 0) error = errno;
  } else {
    std::unique_ptr<LoadedTables> loaded;
    if (!checkpoints_ || (live_file_.IsOpen() && !head_->is_incomplete)) {
      loaded = LoadedTables::Load(checkpoints_ ? live_file_ : file_, 0);
    } else {
      for (const CheckpointPlace& place : checkpoints_->checkpoints) {
        Preamble preamble{};
        if (loaded == nullptr && place.bytes != 0 &&
            file_.Read(&preamble, sizeof preamble, place.offset) &&
            preamble.checksum == place.checksum)
          loaded = LoadedTables::Load(file_, place.offset);
      }
    }
    if (loaded == nullptr) return EBADMSG;
    if (amend) amend(loaded->process());
    error = ReplaceFile(path_, [&](const File& copy) {
      return WriteSealed(loaded->tables(), copy, DiskBytesOf(status_));
    });
  }
  if (error == 0 && owns_live_file) unlink(live_path_.c_str());
  return error;
}

std::optional<std::string> CapturePathIn(const File& live_file) {
  const std::optional<Preamble> preamble = ReadPreambleOf(live_file);
  const auto trailer = std::make_unique<LiveTrailer>();
  if (!preamble || !live_file.Read(trailer.get(), sizeof(LiveTrailer), TrailerOffsetOf(*preamble)))
    return std::nullopt;
  trailer->capture_path.back() = '\0';
  return trailer->capture_path.data();
}

uint64_t DiskBytesOf(const Stat& status) {
  constexpr int64_t kStatBlockBytes = 512;
  constexpr int64_t kLeastHoleBytes = 1 << 20;
  const int64_t taken = status.st_blocks * kStatBlockBytes;
  return status.st_size - taken > kLeastHoleBytes ? taken
                                                  : std::max<int64_t>(taken, status.st_size);
}

}  // namespace tfmon
