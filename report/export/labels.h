// What the exports call owners, models and processes.
#pragma once

#include <string>
#include <vector>

#include "report/model/report.h"

namespace tfmon::report {

// PlaceOf as other tools show it best, and escaped: "CONV_2D_3 (model 1, subgraph 2)".
std::string DistinctLabel(const Report& report, const Owner& owner);
std::vector<std::string> DistinctLabels(const Report& report);
// "model 0 (detector.tflite)", likewise.
std::string ModelLabel(const Report& report, int model);
// "python (checkout)", with TFMON_LABEL, likewise.
std::string ProcessLabel(const Report& report);

}  // namespace tfmon::report
