// Names frames for the log and the page.
#pragma once

#include <cstddef>
#include <cstdint>

#include "report/model/frames.h"
#include "report/symbols/symbolizer.h"

namespace tfmon::report {

// A function that does not fit `width` loses its arguments. The symbolizer must outlive the result.
FrameResolver ResolverOf(Symbolizer& symbolizer, size_t width = SIZE_MAX);

}  // namespace tfmon::report
