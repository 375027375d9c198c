// A capture as one HTML page that needs nothing else, not even a network.
#pragma once

#include <iosfwd>
#include <string_view>

#include "report/capture_file.h"

namespace tfmon::report {

// Takes time linear in the events, and memory that does not depend on their number.
void WritePage(const OpenCapture& capture, std::ostream& out, const ProgressCallback& progress);

// The page, less its data. embed.py makes these two from web/. Between them goes one JSON object,
// in which no '<' may appear.
extern const std::string_view kPageBeforeData;
extern const std::string_view kPageAfterData;

}  // namespace tfmon::report
