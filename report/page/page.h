// A run as one HTML page that needs nothing else, not even a network.
#pragma once

#include <functional>
#include <iosfwd>
#include <string_view>

#include "report/capture_file.h"

namespace tfmon::report {

// The processes of one run. Their captures are opened one at a time.
struct PageSources {
  size_t count = 1;
  size_t lead = 0;  // The process that the page opens with, whose report has the run's figures.
  std::function<OpenCapture(size_t index)> open;
};

// Takes time linear in the events, and memory that does not depend on their number.
void WritePage(const PageSources& sources, std::ostream& out, const ProgressCallback& progress);

// The page, less its data. embed.py makes these two from web/. Between them goes one JSON object,
// in which no '<' may appear.
extern const std::string_view kPageBeforeData;
extern const std::string_view kPageAfterData;

}  // namespace tfmon::report
