// Finds the best source of a capture's counts: its sealed file, its live file, or a checkpoint.
#include "report/capture_file.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <set>

#include "buffer/file/checkpoints.h"
#include "buffer/file/stored_capture.h"
#include "buffer/format/packing.h"
#include "buffer/record/recorder.h"
#include "report/analysis/analyze.h"
#include "report/read/find_tables.h"
#include "report/read/legacy/old_formats.h"
#include "report/read/read_facts.h"

namespace tfmon::report {
namespace {

using enum StoredCapture::Search;

// A capture's bytes, with the tables that were found in them.
struct Source {
  std::shared_ptr<void> owner;
  FoundTables found;
};

OpenCapture ReadPlain(const FoundTables& found, bool is_running, Undecided while_running) {
  if (!found.packed.empty()) throw CaptureError("the capture's header is damaged");
  Snapshot snapshot(found.tables, nullptr, is_running ? while_running : Undecided::kInHeap);
  // A running writer may have grown the file since it was mapped.
  if (found.is_damaged || (found.lacks_items && !is_running)) snapshot.is_damaged = true;
  return {.report = std::move(*Analyze(std::move(*ReadFacts(snapshot, is_running)))),
          .timeline = MakeTimeline(snapshot)};
}

OpenCapture Read(const FoundTables& found, bool is_running, Undecided while_running) {
  if (found.packed.empty()) return ReadPlain(found, is_running, while_running);
  struct alignas(64) Words : std::array<uint64_t, kMostPackedBytes / sizeof(uint64_t)> {};
  // Not zeroed, so that only the pages in use become resident.
  const std::shared_ptr<Words> words(new Words);  // NOLINT(modernize-make-shared)
  const size_t count = UnpackCapture(found.packed, *words);
  if (count * sizeof(uint64_t) < sizeof(Preamble) ||
      std::memcmp(words->data(), kMagic.data(), kMagic.size()) != 0)
    throw CaptureError("the capture's header is damaged");
  FoundTables plain = Upgraded(FindTables(std::as_bytes(std::span(*words).first(count))));
  plain.is_damaged = plain.is_damaged || found.is_damaged;
  OpenCapture capture = ReadPlain(plain, false, while_running);
  capture.mapping = words;
  return capture;
}

std::shared_ptr<void> MapPages(size_t size, int protection, int flags, int file) {
  void* start = mmap(nullptr, size, protection, flags, file, 0);
  if (start == MAP_FAILED) return nullptr;
  return {start, [size](void* pages) { munmap(pages, size); }};
}

Source Map(const File& file, int protection = PROT_READ) {
  const std::optional<Stat> status = file.Status();
  if (!status) throw CaptureError(std::strerror(errno));
  if (!S_ISREG(status->st_mode)) throw CaptureError("not a capture: it is not a regular file");
  if (status->st_size == 0) throw CaptureError("not a capture: the file is empty");
  const auto size = static_cast<size_t>(status->st_size);
  if (static_cast<off64_t>(size) != status->st_size)
    throw CaptureError("too large for a 32-bit reader");
  Source source{MapPages(size, protection, MAP_SHARED, file.number())};
  if (source.owner == nullptr && protection == PROT_READ)
    source.owner = MapPages(size, PROT_READ, MAP_PRIVATE, file.number());
  if (source.owner == nullptr)
    throw CaptureError(std::string("cannot map it: ") + std::strerror(errno));
  source.found =
      Upgraded(FindStoredTables({static_cast<const std::byte*>(source.owner.get()), size}));
  return source;
}

// A checkpoint is copied, since its writer will use its place again. Empty unless it is whole.
std::optional<Source> ReadCheckpoint(const File& file, const CheckpointPlace& place) {
  const auto file_bytes = static_cast<uint64_t>(file.Status().value_or(Stat{}).st_size);
  const auto size = static_cast<size_t>(place.bytes);
  if (size < sizeof(Preamble) || place.bytes > file_bytes) return std::nullopt;
  Source source{MapPages(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1)};
  const auto* preamble = static_cast<const Preamble*>(source.owner.get());
  if (preamble == nullptr || !file.Read(source.owner.get(), size, place.offset) ||
      preamble->is_sealed == 0 || preamble->checksum != place.checksum)
    return std::nullopt;
  try {
    source.found = Upgraded(FindTables({static_cast<const std::byte*>(source.owner.get()), size}));
  } catch (const CaptureError&) {
    return std::nullopt;
  }
  if (source.found.is_damaged || source.found.lacks_items) return std::nullopt;
  return source;
}

bool HasWholeLiveFile(const StoredCapture& stored) {
  return stored.live_file().IsOpen() && stored.head() && !stored.head()->is_incomplete;
}

Source BestSourceOf(const StoredCapture& stored) {
  if (stored.error() != 0) throw CaptureError(std::strerror(stored.error()));
  if (!stored.checkpoints() || !stored.head()) return Map(stored.file());
  if (stored.head()->is_spare)
    throw CaptureError("nothing is recorded here: its process has not used TFLite");
  if (HasWholeLiveFile(stored)) return Map(stored.live_file());
  // A writer that grows fast can overwrite both checkpoints while they are read.
  constexpr int kAttempts = 3;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const CheckpointHead head = ReadCheckpointHead(stored.file()).value_or(*stored.checkpoints());
    for (const CheckpointPlace& place : head.checkpoints) {
      if (std::optional<Source> source = ReadCheckpoint(stored.file(), place)) return *source;
    }
  }
  if (stored.live_file().IsOpen()) return Map(stored.live_file());
  throw CaptureError("it holds no whole checkpoint, and its live counts are gone or out of reach");
}

bool IsRunning(const StoredCapture& stored, const FoundTables& found) {
  return stored.is_writer_alive() && found.packed.empty() &&
         found.tables[Table::kProcess].Read<Process>(0).has_exited == 0;
}

}  // namespace

OpenCapture OpenCaptureBytes(std::span<const std::byte> bytes, bool is_running) {
  return Read(Upgraded(FindStoredTables(bytes)), is_running, Undecided::kInHeap);
}

OpenCapture OpenCaptureFile(const std::string& path, Undecided while_running) {
  for (int attempts_left = 3;; --attempts_left) {
    const StoredCapture stored(path, kInContainers);
    const Source source = BestSourceOf(stored);
    const bool is_running = IsRunning(stored, source.found);
    OpenCapture capture = Read(source.found, is_running, while_running);
    if (capture.mapping == nullptr) capture.mapping = source.owner;
    // What looks like damage in a running capture is a table that grew while it was read.
    if (!is_running || !capture.report.is_partial || attempts_left == 0) return capture;
  }
}

void SetCapturePaused(const std::string& path, bool is_paused) {
  const StoredCapture stored(path, kInContainers);
  if (stored.error() != 0) throw CaptureError(std::strerror(stored.error()));
  if (!stored.is_writer_alive()) throw CaptureError("its process is not running");
  if (stored.checkpoints() && !stored.live_file().IsOpen())
    throw CaptureError("its process has no live file within reach (see TFMON_LIVE)");
  const File& readable = stored.checkpoints() ? stored.live_file() : stored.file();
  const File file((stored.checkpoints() ? stored.live_path() : path).c_str(), O_RDWR);
  const std::optional<Stat> status = file.Status();
  if (!status) throw CaptureError(std::strerror(errno));
  if (FileIdentity::Of(*status) != FileIdentity::Of(readable.Status().value_or(Stat{})))
    throw CaptureError("its process is not running");
  const Source source = Map(file, PROT_READ | PROT_WRITE);
  const Tables& tables = source.found.tables;
  if (tables.format_version != kFormatVersion)
    throw CaptureError("its process has an older release of libtfmon.so");
  SetProcessPaused(*reinterpret_cast<Process*>(tables[Table::kProcess].starts[0]), is_paused);
}

std::vector<std::string> ListCaptures(const std::string& folder, std::error_code& error) {
  struct Listed {
    std::string path;
    std::optional<CaptureHead> head;
    bool is_abandoned;  // A checkpoint file that its live file no longer names, or that has none.
  };
  std::vector<Listed> listed;
  std::set<std::pair<uint32_t, uint64_t>> current;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().extension() != ".tfmon") continue;
    const StoredCapture stored(entry->path());
    const std::optional<CaptureHead>& head = stored.head();
    if (head && head->is_spare) continue;
    const std::filesystem::path named = CapturePathIn(stored.live_file()).value_or("");
    const bool is_abandoned = stored.checkpoints() && named.filename() != entry->path().filename();
    if (head && !is_abandoned) current.insert({head->pid, head->started_unix_nanoseconds});
    listed.push_back({entry->path(), head, is_abandoned});
  }
  std::vector<std::string> paths;
  for (const auto& [path, head, is_abandoned] : listed) {
    if (!is_abandoned || !head || !current.contains({head->pid, head->started_unix_nanoseconds}))
      paths.push_back(path);
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

FollowedCapture::FollowedCapture(std::string path, Undecided while_running)
    : path_(std::move(path)), while_running_(while_running) {}

std::string FollowedCapture::HeldPath() const {
  return "/proc/self/fd/" + std::to_string(live_file_.number());
}

// A live file that seems finished may only have been replaced, so the path has the last word.
Report FollowedCapture::Read() {
  std::optional<Report> held;
  try {
    if (live_file_.IsOpen()) held = OpenCaptureFile(HeldPath(), while_running_).report;
    if (held && held->ended == Ending::kRunning && !held->is_partial) return std::move(*held);
  } catch (const CaptureError&) {
    held.reset();  // The path will tell why, or else /proc is missing.
  }
  try {
    Report report = OpenCaptureFile(path_, while_running_).report;
    const std::pair identity(report.pid, report.started_unix_nanoseconds);
    if (pid_and_start_.value_or(identity) != identity)
      throw CaptureError("it is another process's now");
    pid_and_start_ = identity;
    if (held && !held->is_partial && report.checkpoint_unix_nanoseconds &&
        report.ended != Ending::kRunning)
      return std::move(*held);
    const StoredCapture stored(path_, kInContainers);
    live_file_ = File((stored.checkpoints() ? stored.live_path() : path_).c_str(), O_PATH);
    return report;
  } catch (const CaptureError&) {
    if (!held) throw;
    return std::move(*held);
  }
}

void FollowedCapture::SetPaused(bool is_paused) const {
  SetCapturePaused(live_file_.IsOpen() ? HeldPath() : path_, is_paused);
}

}  // namespace tfmon::report
