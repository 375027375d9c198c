// What the exports say about the things that a capture lacks.
#pragma once

#include <string_view>

#include "report/export/exports.h"
#include "report/symbols/symbolizer.h"

namespace tfmon::report {

inline constexpr std::string_view kGapCaveat =
    "The timeline has gaps, in which its curves are flat: after 30 s it keeps a few invokes in "
    "five minutes, and those at a rising peak. Totals and peaks count all. "
    "TFMON_BUFFER_FULL=overwrite records without gaps.";

// What limits the report's figures, and so every format.
Caveats FigureCaveats(const Report& report);
// What the event buffer did not keep. The counters have it all the same.
Caveats EventCaveats(const Report& report);
// That stacks were off, or which modules were not resolved.
Caveats StackCaveats(const Report& report, const Symbolizer& symbolizer);

void Append(Caveats& caveats, const Caveats& more);

}  // namespace tfmon::report
