#include "report/cli/latest_run.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <utility>

#include "buffer/file/run.h"
#include "buffer/file/stored_capture.h"
#include "buffer/os/time.h"
#include "report/capture_file.h"
#include "report/cli/commands.h"
#include "report/cli/suggestions.h"
#include "report/cli/terminal.h"
#include "report/strings/units.h"

namespace tfmon::cli {
namespace {

// It holds the highest id among the earlier captures, and then a word if any of them was running.
constexpr const char* kEarlierNote = "/.tfmon-earlier";
constexpr const char* kRunning = "running";

int64_t IdOfTime(const Stat& status) {
  return RunIdentity::IdAt(status.st_mtim.tv_sec * uint64_t{1'000'000'000} +
                           status.st_mtim.tv_nsec);
}

// Ids are times, so a capture from before there were ids can go by its start, and an unreadable one
// by its file's time.
int64_t IdOf(const std::string& path) {
  constexpr int64_t kHighestId = INT64_MAX / 2;  // A damaged capture can hold any number.
  const std::optional<CaptureHead> head = StoredCapture(path).head();
  if (!head) return IdOfTime(StatusAt(path.c_str()).value_or(Stat{}));
  return std::clamp(head->run_id, RunIdentity::IdAt(head->started_unix_nanoseconds), kHighestId);
}

std::vector<std::string> CapturesIfAny(const std::string& folder) {
  std::error_code error;
  std::vector<std::string> paths = report::ListCaptures(folder, error);
  return error ? std::vector<std::string>() : paths;
}

size_t EraseUpTo(int64_t id, std::vector<std::string>& paths) {
  return std::erase_if(paths, [&](const std::string& path) { return IdOf(path) <= id; });
}

}  // namespace

std::vector<std::string> CapturesIn(const std::string& directory) {
  std::error_code error;
  std::vector<std::string> paths = report::ListCaptures(directory, error);
  if (error) throw Error(directory + ": " + ExplainNonCapture(directory, error.message()));
  if (paths.empty())
    throw Error(directory + ": this directory has no captures (*.tfmon)" +
                TryForEmptyDirectory(directory));
  return paths;
}

NewRun::NewRun(std::string folder) : folder_(std::move(folder)) {
  const std::vector<std::string> paths = CapturesIfAny(folder_);
  bool is_any_running = false;
  for (const std::string& path : paths) {
    last_earlier_id_ = std::max(last_earlier_id_, IdOf(path));
    is_any_running = is_any_running || StoredCapture(path).is_writer_alive();
  }
  id_ = std::max(RunIdentity::IdAt(UnixNanoseconds()), last_earlier_id_ + 1);
  if (paths.empty()) {
    unlink((folder_ + kEarlierNote).c_str());
    return;
  }
  const std::string note =
      std::to_string(last_earlier_id_) + ' ' + (is_any_running ? kRunning : "") + '\n';
  const int error = ReplaceFile(folder_ + kEarlierNote, [&](const File& file) {
    return file.Write(note.data(), note.size(), 0);
  });
  // Another `tfmon run` is writing its own.
  if (error == 0 || error == EEXIST || error == ENOENT) return;
  Tell("cannot mark the captures in " + folder_ + " as older (" + DescribeError(error) +
       "), so do not give that directory to 'tfmon check'");
}

std::vector<std::string> NewRun::Captures() const {
  std::vector<std::string> paths = CapturesIfAny(folder_);
  EraseUpTo(last_earlier_id_, paths);
  return paths;
}

std::vector<std::string> LatestCapturesIn(const std::string& folder) {
  std::vector<std::string> paths = CapturesIn(folder);
  const std::string note_path = folder + kEarlierNote;
  std::ifstream note(note_path);
  if (!note && errno != ENOENT) ThrowErrno(note_path);
  if (!note) return paths;
  int64_t last_earlier_id = 0;
  if (!(note >> last_earlier_id))
    last_earlier_id = IdOfTime(StatusAt(note_path.c_str()).value_or(Stat{}));
  const size_t older = EraseUpTo(last_earlier_id, paths);
  if (std::string word; older != 0 && note >> word && word == kRunning) {
    throw Error(folder + ": this directory has captures of several runs that went on at once" +
                NameOneIn(folder));
  }
  const std::string count = report::FormatCountOf(static_cast<int64_t>(older), "older capture");
  if (paths.empty()) {
    throw Error(folder + ": the latest 'tfmon run' left no capture here, only " + count +
                NameOneIn(folder));
  }
  if (older != 0) Tell(folder + ": taking the latest 'tfmon run', and leaving out " + count);
  return paths;
}

}  // namespace tfmon::cli
