// Finds the capture behind a path, a directory or a pid.
#include "report/cli/captures.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <map>

#include "buffer/file/live_file.h"
#include "buffer/file/stored_capture.h"
#include "buffer/os/process_maps.h"
#include "report/cli/commands.h"
#include "report/cli/suggestions.h"
#include "report/cli/terminal.h"
#include "report/model/names.h"

namespace tfmon::cli {
namespace {

namespace fs = std::filesystem;

// A process that has ended may have left its capture here.
std::string TryForEndedProcess(int pid) {
  std::error_code ignored;
  for (const std::string& path : report::ListCaptures(".", ignored)) {
    if (path.ends_with('.' + std::to_string(pid) + ".tfmon"))
      return Try(ShellWord(fs::path(path).filename()));
  }
  return "";
}

std::string CaptureOfProcess(int pid) {
  const std::string process = "process " + std::to_string(pid);
  const std::string folder = "/proc/" + std::to_string(pid);
  const char* why_not = " is not running under tfmon";
  std::string checkpoint_file;
  std::string live_file;
  const bool is_read = ForEachRegion((folder + "/maps").c_str(), [&](const Region& region) {
    const std::string name(report::BaseName(region.name));
    if (name.starts_with("libtfmon.so"))
      why_not = " has no capture file: it has not used TFLite yet, or could not create one";
    if (name.ends_with(".tfmon")) checkpoint_file = region.name;
    if (LiveName::Parse(name.c_str()) && !name.ends_with(" (deleted)")) live_file = region.name;
  });
  if (!is_read && errno == ENOENT) {
    const std::string path = "./" + std::to_string(pid);
    std::error_code ignored;
    throw Error("there is no " + process +
                (fs::exists(path, ignored) ? Try(path) : TryForEndedProcess(pid)));
  }
  if (!is_read && errno == EACCES)
    throw Error("cannot look into " + process + ": Permission denied" + Try("again with sudo"));
  if (!is_read) ThrowErrno("cannot look into " + process);

  // The live file serves alone while the checkpoint file is deleted or truncated.
  for (std::string path : {checkpoint_file, live_file}) {
    if (path.empty()) continue;
    path = UnescapeMapsPath(path);
    // The path is the process's own, which differs from ours if it is in a container.
    const std::string inside = folder + "/root" + path;
    std::error_code ignored;
    if (fs::exists(inside, ignored) && !fs::equivalent(inside, path, ignored)) path = inside;
    const StoredCapture stored(path);
    if (stored.head() && stored.head()->is_spare) break;
    if (stored.head() || stored.error() == EACCES) return path;
  }
  throw Error(process + why_not + " (for a snapshot of it, try tfmon inspect " +
              std::to_string(pid) + ")");
}

// The process comes first.
std::vector<int> WithDescendants(int root) {
  std::multimap<int, int> children;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc", ignored)) {
    const std::optional<int> pid = AsPid(entry.path().filename());
    std::ifstream file;
    if (pid) file.open(entry.path() / "status");
    for (std::string line; std::getline(file, line);) {
      if (!line.starts_with("PPid:\t")) continue;
      children.emplace(AsPid(line.substr(line.find('\t') + 1)).value_or(0), *pid);
      break;
    }
  }
  std::vector<int> pids = {root};
  for (size_t next = 0; next < pids.size(); ++next) {
    while (const auto child = children.extract(pids[next])) pids.push_back(child.mapped());
  }
  return pids;
}

}  // namespace

report::OpenCapture Open(const std::string& path) {
  try {
    return report::OpenCaptureFile(path);
  } catch (const report::CaptureError& error) {
    throw Error(path + ": " + ExplainNonCapture(path, error.what()));
  }
}

void PauseOrResume(const std::string& path, bool is_paused) {
  try {
    report::SetCapturePaused(path, is_paused);
  } catch (const report::CaptureError& error) {
    throw Error(std::string(is_paused ? "cannot pause " : "cannot resume ") + path + ": " +
                error.what());
  }
}

std::string OneCapture(const std::string& path) {
  if (std::error_code ignored; !fs::is_directory(path, ignored)) return path;
  std::vector<std::string> paths = LatestCapturesIn(path);
  const size_t count = paths.size();
  if (count > 1) {
    std::erase_if(paths, [](const std::string& candidate) {
      return Open(candidate).report.attached == Route::kNone;
    });
  }
  if (paths.size() == 1) return paths[0];
  throw Error(path + ": this directory has " + std::to_string(count) + " captures" +
              NameOneIn(path));
}

std::optional<int> AsPid(const std::string& target) {
  int pid = 0;
  const char* end = target.data() + target.size();
  const auto [stop, error] = std::from_chars(target.data(), end, pid);
  return error == std::errc() && stop == end ? std::optional(pid) : std::nullopt;
}

std::string CaptureOf(const std::string& target) {
  const std::optional<int> pid = AsPid(target);
  return pid ? CaptureOfProcess(*pid) : OneCapture(target);
}

std::vector<std::string> CapturesOf(const std::string& target) {
  const std::optional<int> root = AsPid(target);
  if (std::error_code ignored; !root)
    return fs::is_directory(target, ignored) ? LatestCapturesIn(target) : std::vector{target};
  std::vector<std::string> paths;
  std::string why_not;
  for (const int pid : WithDescendants(*root)) {
    try {
      const std::string path = CaptureOfProcess(pid);
      if (std::ranges::find(paths, path) == paths.end()) paths.push_back(path);
    } catch (const Error& error) {
      if (pid == *root) why_not = error.what();
    }
  }
  if (paths.empty()) throw Error(why_not);
  return paths;
}

}  // namespace tfmon::cli
