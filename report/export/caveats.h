// What the exports say about the things that a capture lacks.
#pragma once

#include "report/export/exports.h"
#include "report/export/symbolizer.h"

namespace tfmon::report {

// What limits the report's figures, and so every format.
Caveats FigureCaveats(const Report& report);
// What the event buffer did not keep. The counters have it all the same.
Caveats EventCaveats(const Report& report);
// That stacks were off, or which modules were not resolved.
Caveats StackCaveats(const Report& report, const Symbolizer& symbolizer);

void Append(Caveats& caveats, const Caveats& more);

}  // namespace tfmon::report
