#include "report/cli/latest_run.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <utility>

#include "buffer/file/file_io.h"
#include "report/cli/commands.h"
#include "report/cli/terminal.h"
#include "report/model/names.h"
#include "report/read/capture_head.h"
#include "report/read/folder.h"
#include "report/strings/units.h"

namespace tfmon::cli {
namespace {

// A line for each capture: one of the two words, and its identity.
constexpr const char* kListName = "/.tfmon-earlier";
constexpr const char* kFinished = "finished ";
constexpr const char* kRunning = "running ";

// Not its name, which a reused pid takes again once the file is removed, and which a user may
// change.
std::string IdentityOf(const std::string& path) {
  std::error_code ignored;
  const auto head = report::ReadHead(std::filesystem::canonical(path, ignored));
  if (!head) return report::FileNameOf(report::BaseName(path));
  return std::to_string(head->pid) + ' ' + std::to_string(head->started_unix_nanoseconds);
}

std::vector<std::string> CapturesIfAny(const std::string& folder) {
  try {
    return CapturesIn(folder);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::vector<std::string> CapturesIn(const std::string& directory) {
  std::error_code error;
  std::vector<std::string> paths;
  for (const std::filesystem::directory_entry& entry :
       std::filesystem::directory_iterator(directory, error)) {
    if (entry.path().extension() != ".tfmon") continue;
    const auto head = report::ReadHead(entry.path());
    if (!head || !head->is_spare) paths.push_back(entry.path());
  }
  if (error) throw Error(directory + ": " + error.message());
  if (paths.empty()) throw Error(directory + ": this directory has no captures (*.tfmon)");
  std::sort(paths.begin(), paths.end());
  return paths;
}

EarlierCaptures::EarlierCaptures(std::string folder) : folder_(std::move(folder)) {
  std::string list;
  for (const std::string& path : CapturesIfAny(folder_)) {
    const auto head = report::ReadHead(path);
    const bool is_running = head && !head->has_ended && report::MayBeRunning(path, *head);
    list +=
        (is_running ? kRunning : kFinished) + *identities_.insert(IdentityOf(path)).first + '\n';
  }
  if (list.empty()) {
    unlink((folder_ + kListName).c_str());
    return;
  }
  const int error = ReplaceFile(
      folder_ + kListName, [&](int file) { return WriteAt(file, list.data(), list.size(), 0); });
  // Another `tfmon run` is writing its own.
  if (error == 0 || error == EEXIST || error == ENOENT) return;
  Tell("cannot mark the captures in " + folder_ + " as older (" + DescribeError(error) +
       "), so do not give that directory to 'tfmon check'");
}

std::vector<std::string> EarlierCaptures::WrittenSince() const {
  std::vector<std::string> paths = CapturesIfAny(folder_);
  std::erase_if(paths,
                [&](const std::string& path) { return identities_.contains(IdentityOf(path)); });
  return paths;
}

std::vector<std::string> LatestCapturesIn(const std::string& folder) {
  std::vector<std::string> paths = CapturesIn(folder);
  std::ifstream list(folder + kListName);
  if (!list && errno != ENOENT) ThrowErrno(folder + kListName);
  std::set<std::string> lines;
  for (std::string line; std::getline(list, line);) lines.insert(line);
  if (lines.empty()) return paths;
  const size_t older = std::erase_if(paths, [&](const std::string& path) {
    const std::string identity = IdentityOf(path);
    if (lines.contains(kRunning + identity)) {
      throw Error(folder + ": this directory has captures of several runs that went on at once; " +
                  "name one ('tfmon report' lists them)");
    }
    return lines.contains(kFinished + identity);
  });
  const std::string count = report::FormatCountOf(static_cast<int64_t>(older), "older capture");
  if (paths.empty()) {
    throw Error(folder + ": the latest 'tfmon run' left no capture here, only " + count +
                "; name one ('tfmon report' lists them)");
  }
  if (older != 0) Tell(folder + ": taking the latest 'tfmon run', and leaving out " + count);
  return paths;
}

}  // namespace tfmon::cli
