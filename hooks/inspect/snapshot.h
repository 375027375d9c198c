// Takes a snapshot of a process or a core. This is the one header that the command includes.
#pragma once

#include <optional>
#include <string>

#include "hooks/inspect/target/target.h"

namespace tfmon::inspect {

struct SnapshotRequest {
  std::optional<int> pid;
  std::string path;         // Of a core, if there is no pid.
  std::string output;       // Empty for a new name in the current folder.
  std::string micro_model;  // The path of a model of TFLite Micro, or empty.
  ShowProgress show_progress;
};

// Writes the capture, and returns its path. Throws TargetError. The process must have no threads.
std::string TakeSnapshot(const SnapshotRequest& request);

}  // namespace tfmon::inspect
