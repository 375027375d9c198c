// Tells the program that the user started from the descendants that inherit its LD_PRELOAD.
//
// The run's id goes into the environment of each program that a monitored process starts, so a
// descendant knows its place without a system call. The root's own environment stays as it was,
// unless it calls system or popen, which take no other.
#pragma once

#include <cstddef>

#include "buffer/file/run.h"
#include "buffer/format/layout.h"

namespace tfmon {

// Reads the environment, which the program may change before JoinRun.
void RememberToldRun();
// Records the run that the environment named, or else begins one. `process` has its pid.
enum class PlaceInRun : uint8_t { kRoot, kDescendant, kUntold };
PlaceInRun JoinRun(Process& process);
void SetRun(Process& process, const RunIdentity& run);

// The environment for a program that is about to start. These may be called after vfork.
// The pointers that WithRun needs room for. 0: the environment is right as it is.
size_t PointersToAddRun(char* const* environment);
char* const* WithRun(char* const* environment, char** room);

// Adds the run to this process's own environment.
void ExportRun();

}  // namespace tfmon
