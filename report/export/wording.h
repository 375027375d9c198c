// The words that all exports share: what they call owners, models and processes, and what they say
// of the things that a capture lacks.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "report/export/exports.h"
#include "report/model/report.h"
#include "report/strings/screen.h"
#include "report/symbols/symbolizer.h"

namespace tfmon::report {

// An owner's name as other tools show it best: "CONV_2D_3 (model 1, subgraph 2)".
std::string DistinctLabel(const Report& report, const Owner& owner);
std::vector<std::string> DistinctLabels(const Report& report);
// "model 0 (detector.tflite)".
std::string ModelLabel(const Report& report, int model);
// "python (checkout)", with TFMON_LABEL. All three labels are escaped.
std::string ProcessLabel(const Report& report);

// These two are for `advise` and the page, and are not escaped.
// "For model 0: detector.tflite", for each of a remedy's first few models.
std::vector<std::string> ModelLinesOf(const Report& report, const Remedy& remedy);
// A sentence for each remedy that would save memory, but that this program cannot have.
std::vector<std::string> WithheldLinesOf(const Report& report, const Style& style);

inline constexpr std::string_view kGapCaveat =
    "The timeline has gaps, in which its curves are flat: after 30 s it keeps a few invokes in "
    "five minutes, and those at a rising peak. Totals and peaks count all. "
    "TFMON_BUFFER_FULL=overwrite records without gaps.";

// The caveats of the report's figures, which hold for every format.
Caveats FigureCaveats(const Report& report);
// The caveats of events that the buffer did not keep. The counters still include them.
Caveats EventCaveats(const Report& report);
// Says that stacks were off, or which modules were not resolved.
Caveats StackCaveats(const Report& report, const Symbolizer& symbolizer);
Caveats SampleCaveats(const Symbolizer& symbolizer);

void Append(Caveats& caveats, const Caveats& more);

}  // namespace tfmon::report
