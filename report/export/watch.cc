#include "report/export/watch.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "report/capture_file.h"
#include "report/read/capture_head.h"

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

double LastSeen(const Report& report) {
  return static_cast<double>(report.started_unix_nanoseconds) / 1e9 + report.seconds;
}

std::vector<FileVersion> CapturesIn(const fs::path& folder, std::set<std::string>& problems) {
  std::vector<FileVersion> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (std::error_code ignored; entry->path().extension() == ".tfmon")
      files.emplace_back(entry->path(), entry->last_write_time(ignored));
  }
  if (error) problems.insert(folder.string() + ": " + error.message());
  std::sort(files.begin(), files.end());
  return files;
}

Report ReadCounters(const std::string& path) {
  return OpenCaptureFile(path, Undecided::kLeftOut).report;
}

}  // namespace

WatchedProcess::WatchedProcess(std::string path, const Report& report)
    : path_(std::move(path)), pid_and_start_(report.pid, report.started_unix_nanoseconds) {}

WatchedProcess::~WatchedProcess() {
  if (descriptor_ >= 0) close(descriptor_);
}

// The path can be rotated away, or lead into a container through a process that has ended. But a
// file that seems finished may only have been replaced, as the process does when it is deleted.
Scrape WatchedProcess::Read() {
  Scrape scrape;
  try {
    if (descriptor_ >= 0) {
      scrape.processes = {ReadCounters("/proc/self/fd/" + std::to_string(descriptor_))};
      if (scrape.processes[0].ended == Ending::kRunning) return scrape;
    }
  } catch (const CaptureError&) {
    scrape = {};  // The path will tell why, or else /proc is missing.
  }
  try {
    Report report = ReadCounters(path_);
    if (std::pair(report.pid, report.started_unix_nanoseconds) != pid_and_start_)
      throw CaptureError("it is another process's now");
    scrape.processes = {std::move(report)};
    if (descriptor_ >= 0) close(descriptor_);
    descriptor_ = open(path_.c_str(), O_PATH | O_CLOEXEC);
  } catch (const CaptureError& error) {
    if (scrape.processes.empty()) scrape.problems = {path_ + ": " + error.what()};
  }
  return scrape;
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
    if (const auto head = ReadHead(file.first); head && head->is_spare) continue;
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
    std::erase_if(scrape.processes, [](const Report& report) { return !SawTflite(report); });
  return scrape;
}

}  // namespace tfmon::report
