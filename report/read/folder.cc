#include "report/read/folder.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <tuple>

#include "buffer/file/file_io.h"
#include "buffer/file/sealing.h"
#include "buffer/os/pages.h"
#include "report/model/names.h"
#include "report/read/capture_head.h"
#include "report/read/find_tables.h"
#include "report/read/guest_files.h"

namespace tfmon::report {
namespace {

constexpr std::string_view kExtension = ".tfmon";
constexpr size_t kLongestProgramName = 100;
constexpr int64_t kDiskBlockBytes = 512;

struct CaptureName {
  std::string_view program;
  uint32_t pid = 0;
};

// PROGRAM.PID.tfmon or PROGRAM.PID-N.tfmon.
std::optional<CaptureName> ParseName(std::string_view name) {
  if (!name.ends_with(kExtension)) return std::nullopt;
  name.remove_suffix(kExtension.size());
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return std::nullopt;
  CaptureName parsed{name.substr(0, dot)};
  const char* end = name.data() + name.size();
  auto result = std::from_chars(name.data() + dot + 1, end, parsed.pid);
  if (uint32_t run = 0; result.ec == std::errc() && result.ptr != end && *result.ptr == '-')
    result = std::from_chars(result.ptr + 1, end, run);
  return result.ec == std::errc() && result.ptr == end ? std::optional(parsed) : std::nullopt;
}

std::optional<struct stat64> StatusIfOwn(const std::string& path) {
  struct stat64 status{};
  if (lstat64(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid())
    return std::nullopt;
  return status;
}

bool HasHole(const struct stat64& status) {
  return status.st_size - status.st_blocks * kDiskBlockBytes > (1 << 20);
}

uint64_t BytesOf(const struct stat64& status) {
  return std::max<int64_t>(status.st_blocks * kDiskBlockBytes,
                           HasHole(status) ? 0 : status.st_size);
}

// A capture under another process's name is somebody's copy.
std::optional<CaptureHead> HeadIfFinished(const std::string& path) {
  const std::string name(BaseName(path));
  const std::optional<CaptureName> parsed = ParseName(name);
  std::optional<CaptureHead> head = parsed ? ReadHead(path) : std::nullopt;
  if (head && head->is_spare) head->pid = parsed->pid;
  return head && head->pid == parsed->pid && !MayBeRunning(path, *head) ? head : std::nullopt;
}

// A copy would lose what another release's layout has more, and hide what is missing.
bool CanBeSealed(const FoundTables& found) {
  return found.tables.format_version == kFormatVersion && !found.is_sealed && !found.is_damaged &&
         !found.lacks_items && !found.has_unknown_tables &&
         std::all_of(kAllTables.begin(), kAllTables.end(), [&](Table table) {
           return found.tables[table].item_bytes == SpecOf(table).item_bytes &&
                  found.tables[table].stride == SpecOf(table).stride;
         });
}

[[gnu::noinline]] void SealBytes(const std::string& path, std::span<const std::byte> bytes,
                                 uint64_t disk_bytes) {
  const FoundTables found = FindTables(bytes);
  if (!CanBeSealed(found)) return;
  Process process = found.tables[Table::kProcess].Read<Process>(0);
  if ((process.limitations & BitOf(Limitation::kFileIncomplete)) != 0) return;
  process.was_sealed_after_death = 1;
  ReplaceFile(path, [&](int copy) { return WriteSealed(found.tables, process, copy, disk_bytes); });
}

void Seal(const std::string& path) {
  const GuestFile file(path);
  struct stat64 status{};
  if (fstat64(file.number(), &status) != 0) return;
  const auto size = static_cast<size_t>(status.st_size);
  void* const start = SystemMap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (start == MAP_FAILED) return;
  const std::shared_ptr<void> mapping(start, [size](void* pages) { SystemUnmap(pages, size); });
  try {
    SealBytes(path, {static_cast<const std::byte*>(start), size}, BytesOf(status));
  } catch (const CaptureError&) {
    return;
  }
}

// The files beside a capture that begin as tfmon's do, and what a kill has left half written.
std::vector<std::string> FilesBeside(const std::string& capture) {
  constexpr std::array<std::pair<const char*, std::string_view>, 4> kBeginnings = {
      {{".log", "tfmon: "},
       {".csv", R"("table","model",)"},
       {".json", "{\n  \"workers\": "},
       {".json", "{\n  \"format_version\": "}}};
  const std::string stem = capture.substr(0, capture.size() - kExtension.size());
  std::vector<std::string> paths;
  for (const auto& [extension, expected] : kBeginnings) {
    std::string text(expected.size(), '\0');
    if (GuestFile(stem + extension).Read(text.data(), text.size(), 0) && text == expected)
      paths.push_back(stem + extension);
  }
  for (const char* extension : {".tfmon.tmp", ".log.tmp", ".csv.tmp", ".json.tmp"})
    paths.push_back(stem + extension);
  return paths;
}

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
      const auto status = StatusIfOwn(path);
      bytes += status ? BytesOf(*status) : 0;
      return !status;
    });
  }
};

}  // namespace

std::string FileNameOf(std::string_view program) {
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

void Compact(const std::string& path) {
  const std::optional<CaptureHead> head = StatusIfOwn(path) ? HeadIfFinished(path) : std::nullopt;
  if (!head || head->is_sealed) return;
  if (head->is_spare) {
    unlink(path.c_str());
  } else {
    Seal(path);
  }
}

void CompactExtended(const std::string& folder, bool has_small_stack) {
  for (const std::string& name : NamesIn(folder)) {
    const std::string path = folder + '/' + name;
    const auto status = ParseName(name) ? StatusIfOwn(path) : std::nullopt;
    if (!status || status->st_size <= status->st_blocks * kDiskBlockBytes) continue;
    if (!has_small_stack || ReadHead(path).value_or(CaptureHead{}).is_spare) Compact(path);
  }
}

void KeepWithin(const std::string& folder, const KeepRule& rule) {
  const std::string program = FileNameOf(rule.program);
  std::vector<Result> results;
  uint64_t bytes = 0;
  for (const std::string& name : NamesIn(folder)) {
    const std::string path = folder + '/' + name;
    const std::optional<CaptureName> parsed = ParseName(name);
    if (!parsed || parsed->program != program || !StatusIfOwn(path)) continue;
    const std::optional<CaptureHead> head = HeadIfFinished(path);
    if (!head || head->is_spare) continue;
    Result result{path, *head};
    result.Measure();
    bytes += result.bytes;
    if (name != rule.own_capture) results.push_back(std::move(result));
  }
  const auto order_of = [](const Result& result) {
    return std::tuple(!result.head.has_ended_well, result.head.started_unix_nanoseconds,
                      result.head.pid, result.capture.size(), std::string_view(result.capture));
  };
  std::sort(results.begin(), results.end(),
            [&](const Result& a, const Result& b) { return order_of(a) < order_of(b); });
  for (Result& result : results) {
    if (bytes <= rule.bytes || result.head.is_sealed || rule.has_small_stack) continue;
    Seal(result.capture);
    bytes -= result.bytes;
    result.Measure();
    bytes += result.bytes;
  }
  for (const Result& result : results) {
    if (bytes <= rule.bytes) return;
    for (const std::string& path : result.paths) unlink(path.c_str());
    bytes -= result.bytes;
  }
}

}  // namespace tfmon::report
