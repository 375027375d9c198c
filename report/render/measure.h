// One measure as text. `names` is a report of its process, which has its owners and lines.
#pragma once

#include <string>

#include "buffer/record/measures.h"
#include "report/model/report.h"

namespace tfmon::report {

std::string RenderMeasure(const Report& names, const Measure& measure);
std::string RenderMeasureAsJson(const Report& names, const Measure& measure);

}  // namespace tfmon::report
