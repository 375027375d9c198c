// Opens a capture, of a finished, killed or running process, without trusting it.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "buffer/file/file_io.h"
#include "report/model/report.h"
#include "report/model/timeline.h"
#include "report/read/find_tables.h"
#include "report/read/snapshot.h"

namespace tfmon::report {

struct OpenCapture {
  std::shared_ptr<const void> mapping;  // Keeps the timeline's bytes alive.
  Report report;
  std::unique_ptr<Timeline> timeline;
};

// These throw CaptureError. Damage that leaves something readable gives Report::is_partial instead.
// `while_running` applies only to a process that can still decide.
OpenCapture OpenCaptureFile(const std::string& path, Undecided while_running = Undecided::kInHeap);
// The bytes must be 64-byte aligned, and outlive the result.
OpenCapture OpenCaptureBytes(std::span<const std::byte> bytes, bool is_running = false);

// Flips the process-wide switch of the running process that writes this capture.
void SetCapturePaused(const std::string& path, bool is_paused);

// A folder's captures, sorted by name. It leaves out spare files, and the checkpoint file that a
// process has left behind under another name.
std::vector<std::string> ListCaptures(const std::string& folder, std::error_code& error);

// Reads one process again and again. Its path can be rotated away, or lead into a container through
// a process that has ended, so this also holds on to its live file.
class FollowedCapture {
 public:
  explicit FollowedCapture(std::string path, Undecided while_running = Undecided::kInHeap);
  // These throw CaptureError.
  Report Read();
  void SetPaused(bool is_paused) const;

 private:
  std::string HeldPath() const;

  std::string path_;
  Undecided while_running_;
  std::optional<std::pair<int, uint64_t>> pid_and_start_;
  File live_file_;
};

}  // namespace tfmon::report
