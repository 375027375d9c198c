// A report as text. The library's files and `tfmon report` both come from here.
#pragma once

#include <string>

#include "report/report.h"
#include "report/text/options.h"

namespace tfmon::report {

std::string RenderLog(const Report& report, const ViewOptions& options = {});
// One rectangular table: by default the ops, then the rows of TFLite Micro's two tables.
std::string RenderCsv(const Report& report, const ViewOptions& options = {});
std::string RenderJson(const Report& report, const ViewOptions& options = {});
// "peak 22.1 MB, 14.0 MB of it in CONV_2D_3; 2 findings". Escaped, and with no newline.
std::string RenderOneLine(const Report& report);

}  // namespace tfmon::report
