// From a capture's tables to its facts and its timeline. Nothing in report/read/ draws a
// conclusion.
#pragma once

#include <memory>

#include "report/model/facts.h"
#include "report/model/timeline.h"
#include "report/read/snapshot.h"

namespace tfmon::report {

// The result is on the heap, since in the library this runs on a host's stack, which may be tiny.
std::unique_ptr<Facts> ReadFacts(Snapshot& snapshot, bool is_running);

// Adds the function of a Python frame to Facts::python_functions. A return address is skipped.
void ReadPythonFunction(Snapshot& snapshot, uint64_t frame, Facts& facts);

// The snapshot's source must outlive the result.
std::unique_ptr<Timeline> MakeTimeline(const Snapshot& snapshot);

}  // namespace tfmon::report
