// Names the frames of a call site.
#pragma once

#include <string>
#include <vector>

#include "report/report.h"
#include "report/text/options.h"

namespace tfmon::report {

// A call site's frames, as resolved or else as "libfoo.so+0x1a2b". Not escaped.
std::vector<std::string> FramesOf(const Report& report, const CallSite& site,
                                  const FrameResolver& resolve);

}  // namespace tfmon::report
