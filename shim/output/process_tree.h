// Tells the program that the user started from the helpers that inherit its LD_PRELOAD, without
// adding anything to the environment.
#pragma once
#include <string>

#include "buffer/format/layout.h"

namespace tfmon {

// `library` is this library's name, as the loader has it.
bool IsDescendantOfMonitoredProcess(std::string library);

// False for the program that the user started. It may be called after vfork.
bool IsHelper(const Process& process);
// Round a call that executes a helper's program. Each is true if it did anything.
bool MarkHelper(char* const* environment);
bool UnmarkHelper();

// Records which run this process is part of, and tells its monitored ancestors' captures of it.
// It follows IsDescendantOfMonitoredProcess.
void JoinRun(Process& process, size_t offset_in_capture);
// So that they clear it away at their end, if it was not needed.
void TellAncestorsOfSpare(size_t offset_in_capture);

}  // namespace tfmon
