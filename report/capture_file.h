// Opens a capture, of a finished, killed or running process, without trusting it.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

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

// Changes the process's record, in the capture of one that has ended without sealing it. One of
// another release's layout is left as it is.
void AmendCapture(const std::string& path, const std::function<void(Process&)>& amend);

}  // namespace tfmon::report
