// The Timeline of a capture's tables.
#pragma once

#include <memory>

#include "report/model/timeline.h"
#include "report/read/snapshot.h"

namespace tfmon::report {

std::unique_ptr<Timeline> MakeTimeline(const Snapshot& snapshot);

}  // namespace tfmon::report
