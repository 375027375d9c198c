// Writes what was read from a target as an ordinary capture. The tables are those of g_recorder, so
// that the code which describes a model for the library can fill them. A process makes one capture.
#pragma once

#include <cstdint>
#include <string>

#include "buffer/format/breakdown.h"
#include "hooks/inspect/target/target.h"

namespace tfmon::inspect {

// Opens the tables, marks them as a snapshot's, and records whose memory the target is.
void BeginCapture(const Target& target);
// `unknown_parts` has the bits of the parts that could not be told from the others.
void RecordBreakdown(const Target& target, Breakdown breakdown, int64_t unknown_parts);
// Replaces the file in one step. Returns 0, or an error for DescribeError.
int WriteCapture(const std::string& path);

// The path that was asked for, or else a new name in the current folder. Throws TargetError if it
// leads to a file that is not a capture.
std::string ChooseOutput(const Target& target, const std::string& asked);

}  // namespace tfmon::inspect
