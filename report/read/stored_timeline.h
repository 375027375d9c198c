// The Timeline of a capture's tables.
#pragma once

#include <memory>

#include "report/read/snapshot.h"
#include "report/timeline.h"

namespace tfmon::report {

std::unique_ptr<Timeline> MakeTimeline(const Snapshot& snapshot);

}  // namespace tfmon::report
