// A capture as one HTML page that needs nothing else, not even a network.
#pragma once

#include <iosfwd>

#include "report/capture_file.h"

namespace tfmon::report {

// Takes time linear in the events, and memory that does not depend on their number.
void WritePage(const OpenCapture& capture, std::ostream& out, const ProgressCallback& progress);

}  // namespace tfmon::report
