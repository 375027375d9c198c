// A capture as one HTML page that needs nothing else, not even a network.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>

#include "report/capture_file.h"

namespace tfmon::report {

// Takes time linear in the events, and memory that does not depend on their number. `progress` is
// called now and then with the events read so far, and last with done == total.
void WritePage(const OpenCapture& capture, std::ostream& out,
               const std::function<void(uint64_t done, uint64_t total)>& progress = {});

}  // namespace tfmon::report
