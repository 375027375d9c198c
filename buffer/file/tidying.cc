#include "buffer/file/tidying.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <climits>
#include <tuple>

#include "buffer/file/stored_capture.h"
#include "buffer/os/time.h"

namespace tfmon {
namespace {

constexpr std::string_view kCaptureExtension = ".tfmon";

struct CaptureName {
  std::string_view program;
  uint32_t pid = 0;
};

// PROGRAM.PID.tfmon or PROGRAM.PID-N.tfmon.
std::optional<CaptureName> ParseCaptureName(std::string_view name) {
  if (!name.ends_with(kCaptureExtension)) return std::nullopt;
  name.remove_suffix(kCaptureExtension.size());
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return std::nullopt;
  CaptureName parsed{name.substr(0, dot)};
  const char* end = name.data() + name.size();
  auto result = std::from_chars(name.data() + dot + 1, end, parsed.pid);
  if (uint32_t run = 0; result.ec == std::errc() && result.ptr != end && *result.ptr == '-')
    result = std::from_chars(result.ptr + 1, end, run);
  return result.ec == std::errc() && result.ptr == end ? std::optional(parsed) : std::nullopt;
}

bool IsOwnFile(const std::optional<Stat>& status) {
  return status && S_ISREG(status->st_mode) && status->st_uid == geteuid();
}

// Saves what a dead process has left on the tmpfs.
void SweepLiveFile(const std::string& path, bool must_go) {
  // Between its creation and its lock, a file looks like a dead process's.
  constexpr int64_t kSecondsToCreate = 10;
  const File file(path.c_str(), O_RDONLY | O_NOFOLLOW);
  if (!file.IsOpen() || file.IsLockedByWriter()) return;
  const std::optional<Stat> status = file.Status();
  if (!status || !IsOwnFile(status)) return;
  const std::optional<std::string> capture_path = CapturePathIn(file);
  if (!capture_path) {
    must_go = status->st_mtime + kSecondsToCreate < UnixNanoseconds() / 1'000'000'000;
  } else if (capture_path->empty()) {
    must_go = true;
  } else if (IsOwnFile(StatusAt(capture_path->c_str()))) {
    const StoredCapture capture(*capture_path);
    if (capture.live_path() != path) {
      // The capture is sealed already, or has another live file now.
      must_go = must_go || capture.head().has_value();
    } else if (const int error = capture.Seal(); error == 0 || error == EBUSY) {
      return;
    }
  }
  if (must_go) unlink(path.c_str());
}

// The files beside a capture that begin as tfmon's do, and what a kill has left half written.
std::vector<std::string> FilesBeside(const std::string& capture) {
  constexpr std::array<std::pair<const char*, std::string_view>, 4> kBeginnings = {
      {{".log", "tfmon: "},
       {".csv", R"("table","model",)"},
       {".json", "{\n  \"workers\": "},
       {".json", "{\n  \"format_version\": "}}};
  const std::string stem = capture.substr(0, capture.size() - kCaptureExtension.size());
  std::vector<std::string> paths;
  for (const auto& [extension, expected] : kBeginnings) {
    std::string text(expected.size(), '\0');
    const File file((stem + extension).c_str(), O_RDONLY | O_NOFOLLOW);
    if (file.IsOpen() && file.Read(text.data(), text.size(), 0) && text == expected)
      paths.push_back(stem + extension);
  }
  for (const char* extension : {".tfmon.tmp", ".log.tmp", ".csv.tmp", ".json.tmp"})
    paths.push_back(stem + extension);
  return paths;
}

// The files of one process that has ended.
struct Result {
  std::string capture;
  CaptureHead head;
  std::vector<std::string> paths;
  uint64_t bytes = 0;

  void Measure() {
    paths = FilesBeside(capture);
    paths.push_back(capture);  // Last, so that a kill leaves no log without it.
    bytes = 0;
    std::erase_if(paths, [&](const std::string& path) {
      const std::optional<Stat> status = StatusAt(path.c_str());
      if (!status || !IsOwnFile(status)) return true;
      bytes += DiskBytesOf(*status);
      return false;
    });
  }
};

// A capture under another process's name is somebody's copy.
std::optional<Result> FinishedResult(const std::string& folder, const std::string& name) {
  const std::string path = folder + '/' + name;
  const std::optional<CaptureName> parsed = ParseCaptureName(name);
  if (!parsed || !IsOwnFile(StatusAt(path.c_str()))) return std::nullopt;
  const StoredCapture capture(path);
  const std::optional<CaptureHead>& head = capture.head();
  if (!head || head->pid != parsed->pid || head->is_spare || capture.is_writer_alive())
    return std::nullopt;
  Result result{path, *head};
  result.Measure();
  return result;
}

// Measuring every result at each start and end would make each process dearer than the one before.
// So in a folder with many results, a scan makes room to spare, and leaves a note of it. Later
// processes take what they add from the note, and scan only when it is used up.
constexpr size_t kManyResults = 32;

struct RoomNote {
  uint64_t limit_bytes;
  int64_t room_bytes;
  int64_t uses_left;  // Bounds the drift from files that no process has counted.
  int64_t mean_result_bytes;
};

std::string RoomNotePath(const std::string& folder, const KeepRule& rule) {
  return folder + "/.tfmon-keep-" + std::to_string(geteuid()) + '-' + FileNameOf(rule.program);
}

// True if the note had room for what the rule's processes add.
bool TakeFromRoomNote(const std::string& folder, const KeepRule& rule) {
  const File file(RoomNotePath(folder, rule).c_str(), O_RDWR | O_NOFOLLOW);
  RoomNote note{};
  if (!IsOwnFile(file.Status()) || !file.LockAsWriter() || !file.Read(&note, sizeof note, 0) ||
      note.limit_bytes != rule.bytes || note.uses_left <= 0 || note.room_bytes < 0 ||
      note.mean_result_bytes < 0 || note.mean_result_bytes > note.room_bytes)
    return false;
  const std::optional<Result> own = FinishedResult(folder, rule.own_capture);
  note.room_bytes -= own ? static_cast<int64_t>(own->bytes) : 0;
  for (int process = 0; process < rule.new_processes && note.room_bytes >= 0; ++process)
    note.room_bytes -= note.mean_result_bytes;
  --note.uses_left;
  return note.room_bytes >= 0 && FileSizeLimit() >= sizeof note &&
         file.Write(&note, sizeof note, 0) == 0;
}

void RemoveOldResults(const std::string& folder, const KeepRule& rule) {
  const std::string program = FileNameOf(rule.program);
  std::vector<Result> results;
  uint64_t bytes = 0;
  for (const std::string& name : NamesIn(folder)) {
    const std::optional<CaptureName> parsed = ParseCaptureName(name);
    if (!parsed || parsed->program != program) continue;
    std::optional<Result> result = FinishedResult(folder, name);
    if (!result) continue;
    bytes += result->bytes;
    if (name != rule.own_capture) results.push_back(std::move(*result));
  }
  const auto order_of = [](const Result& result) {
    return std::tuple(!result.head.has_ended_well, result.head.started_unix_nanoseconds,
                      result.head.pid, result.capture.size(), std::string_view(result.capture));
  };
  std::sort(results.begin(), results.end(),
            [&](const Result& a, const Result& b) { return order_of(a) < order_of(b); });
  const uint64_t limit = results.size() < kManyResults ? rule.bytes : rule.bytes / 8 * 7;
  for (Result& result : results) {
    if (bytes <= limit || result.head.is_sealed) continue;
    StoredCapture(result.capture).Seal();
    bytes -= result.bytes;
    result.Measure();
    bytes += result.bytes;
  }
  size_t kept = results.size();
  for (const Result& result : results) {
    if (bytes <= limit) break;
    if (!result.head.is_sealed) {
      const StoredCapture capture(result.capture);
      if (capture.OwnsLiveFile()) unlink(capture.live_path().c_str());
    }
    for (const std::string& path : result.paths) unlink(path.c_str());
    bytes -= result.bytes;
    --kept;
  }
  if (kept < kManyResults) {
    unlink(RoomNotePath(folder, rule).c_str());
    return;
  }
  const RoomNote note{
      .limit_bytes = rule.bytes,
      .room_bytes = static_cast<int64_t>(std::min<uint64_t>(rule.bytes - bytes, INT64_MAX)),
      .uses_left = static_cast<int64_t>(kept),
      .mean_result_bytes = static_cast<int64_t>(bytes / kept)};
  ReplaceFile(RoomNotePath(folder, rule), [&](const File& file) {
    const int error = CheckRoom(file, sizeof note);
    return error != 0 ? error : file.Write(&note, sizeof note, 0);
  });
}

}  // namespace

std::string FileNameOf(std::string_view program) {
  constexpr size_t kLongestProgramName = 100;
  std::string name(program.substr(0, kLongestProgramName));
  for (char& letter : name) {
    const bool is_plain = (letter >= '0' && letter <= '9') ||
                          ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z') || letter == '.' ||
                          letter == '-' || letter == '+';
    if (!is_plain) letter = '_';
  }
  if (name.empty()) return "program";
  if (name[0] == '.' || name[0] == '-') name[0] = '_';
  return name;
}

LiveFolder::LiveFolder(std::string path, const LiveName& own)
    : path_(std::move(path)), folder_hash_(own.folder_hash) {
  const File folder(path_.c_str(), O_RDONLY | O_DIRECTORY);
  if (!folder.IsOpen()) {
    error_ = errno;
    return;
  }
  space_ = SpaceOf(folder);
  if (!space_.is_tmpfs) error_ = kNotTmpfs;
  if (!space_.is_tmpfs || (space_.total_bytes != 0 && space_.used_bytes == 0)) return;
  std::vector<uint64_t> buffer(500);
  ForEachName(folder, buffer, INT_MAX, true, [&](const char* name) {
    const std::optional<LiveName> parts = LiveName::Parse(name);
    if (parts && parts->user == own.user) entries_.push_back({name, *parts});
  });
}

std::optional<RunIdentity> LiveFolder::RunOf(uint32_t pid) const {
  for (const auto& [name, parts] : entries_) {
    if (parts.pid == pid && parts.folder_hash == folder_hash_ &&
        File((path_ + '/' + name).c_str(), O_RDONLY | O_NOFOLLOW).IsLockedByWriter())
      return parts.run;
  }
  return std::nullopt;
}

// A sweep looks at a few files, so that a server's hundredth worker starts as fast as its first. It
// begins anywhere, so that over several sweeps no file is missed.
void LiveFolder::Sweep() const {
  constexpr size_t kManyFiles = 8;
  constexpr size_t kMostLooks = 32;
  const bool is_crowded = entries_.size() >= kManyFiles || space_.used_bytes > ShareOf(space_) / 2;
  const auto first = static_cast<size_t>(UnixNanoseconds() / 1000);
  size_t looks = 0;
  for (size_t index = 0; index < entries_.size() && looks < kMostLooks; ++index) {
    const auto& [name, parts] = entries_[(first % entries_.size() + index) % entries_.size()];
    if (parts.folder_hash != folder_hash_ && !is_crowded) continue;
    SweepLiveFile(path_ + '/' + name, is_crowded);
    ++looks;
  }
}

void SealExtendedCaptures(const std::string& folder) {
  for (const std::string& name : NamesIn(folder)) {
    const std::string path = folder + '/' + name;
    const std::optional<CaptureName> parsed = ParseCaptureName(name);
    const std::optional<Stat> status = parsed ? StatusAt(path.c_str()) : std::nullopt;
    if (!parsed || !status || !IsOwnFile(status) ||
        DiskBytesOf(*status) >= static_cast<uint64_t>(status->st_size))
      continue;
    const StoredCapture capture(path);
    if (capture.head() && capture.head()->pid == parsed->pid) capture.Seal();
  }
}

void KeepWithin(const std::string& folder, const KeepRule& rule) {
  if (!TakeFromRoomNote(folder, rule)) RemoveOldResults(folder, rule);
}

}  // namespace tfmon
