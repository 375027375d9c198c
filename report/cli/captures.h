// Finds and opens the captures that a user names by file, directory or pid.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/capture_file.h"
#include "report/cli/latest_run.h"

namespace tfmon::cli {

// These throw Error, which names the path.
report::OpenCapture Open(const std::string& path);
void PauseOrResume(const std::string& path, bool is_paused);
// The file itself; or of a directory's latest captures the only one, or the only one with TFLite.
std::string OneCapture(const std::string& path);

std::optional<int> AsPid(const std::string& target);
// The capture that a process is writing if `target` is a pid, and otherwise OneCapture.
std::string CaptureOf(const std::string& target);

// The same for a directory's latest captures, or for those of a process and its descendants.
std::vector<std::string> CapturesOf(const std::string& target);

}  // namespace tfmon::cli
