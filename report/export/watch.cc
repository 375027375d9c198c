#include "report/export/watch.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "buffer/history/footprints.h"
#include "report/capture_file.h"

namespace tfmon::report {
namespace {

namespace fs = std::filesystem;

using FileVersion = std::pair<fs::path, fs::file_time_type>;

bool SawTflite(const Report& report) { return report.attached != Route::kNone; }

// What identifies a service across its restarts.
using Service = std::tuple<std::string, std::string, bool>;
Service ServiceOf(const Report& report) {
  return {report.program, report.label, SawTflite(report)};
}

// Beside processes that use TFLite, a launcher matters only if it is large, or grows.
bool IsWorthWatching(const Report& report) {
  return report.ended == Ending::kRunning &&
         (report.leaks.answer == Leaks::kFound ||
          IsWorthACapture(report.needs.footprint_bytes.value_or(0), 0));
}

double LastSeen(const Report& report) {
  return static_cast<double>(report.started_unix_nanoseconds) / 1e9 + report.seconds;
}

std::vector<FileVersion> CapturesIn(const fs::path& folder, std::set<std::string>& problems) {
  std::vector<FileVersion> files;
  std::error_code error;
  for (const std::string& path : ListCaptures(folder, error)) {
    std::error_code ignored;
    files.emplace_back(path, fs::last_write_time(path, ignored));
  }
  if (error) problems.insert(folder.string() + ": " + error.message());
  return files;
}

Report ReadCounters(const std::string& path) {
  return OpenCaptureFile(path, Undecided::kLeftOut).report;
}

}  // namespace

WatchedProcess::WatchedProcess(const std::string& path)
    : path_(path), capture_(path, Undecided::kLeftOut) {}

Scrape WatchedProcess::Read() {
  try {
    return {.processes = {capture_.Read()}};
  } catch (const CaptureError& error) {
    return {.problems = {path_ + ": " + error.what()}};
  }
}

Scrape WatchedFolder::Read() {
  Scrape scrape;
  std::set<FileVersion> ended;
  std::map<Service, std::pair<FileVersion, Report>> last_to_end;
  for (const FileVersion& file : CapturesIn(path_, scrape.problems)) {
    if (retired_.contains(file)) {
      ended.insert(file);
      continue;
    }
    try {
      Report report = ReadCounters(file.first);
      if (report.ended == Ending::kRunning) {
        scrape.processes.push_back(std::move(report));
        continue;
      }
      ended.insert(file);
      const auto [last, is_new] = last_to_end.try_emplace(ServiceOf(report));
      if (is_new || LastSeen(report) > LastSeen(last->second.second))
        last->second = {file, std::move(report)};
    } catch (const CaptureError& error) {
      if (std::error_code denied; fs::exists(file.first, denied) || denied)
        scrape.problems.insert(file.first.string() + ": " + error.what());
    }
  }
  for (const Report& running : scrape.processes) last_to_end.erase(ServiceOf(running));
  for (auto& [service, last] : last_to_end) {
    ended.erase(last.first);
    scrape.processes.push_back(std::move(last.second));
  }
  retired_ = std::move(ended);
  if (std::any_of(scrape.processes.begin(), scrape.processes.end(), SawTflite))
    std::erase_if(scrape.processes, [](const Report& report) {
      return !SawTflite(report) && !IsWorthWatching(report);
    });
  return scrape;
}

}  // namespace tfmon::report
