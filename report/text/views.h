// A report as text. The library's files and `tfmon report` both come from here.
#pragma once

#include <string>

#include "report/report.h"
#include "report/text/options.h"

namespace tfmon::report {

std::string RenderLog(const Report& report, const ViewOptions& options = {});
// One rectangular table: the first of options.sections, or else the ops with TFLite Micro's rows.
std::string RenderCsv(const Report& report, const ViewOptions& options = {});
std::string RenderJson(const Report& report, const ViewOptions& options = {});
// "peak 22.1 MB, most held by CONV_2D_3 (14.0 MB); 2 findings". Escaped, and with no newline.
std::string RenderOneLine(const Report& report);

}  // namespace tfmon::report
