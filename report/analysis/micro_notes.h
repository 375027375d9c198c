// Says what a report on TFLite Micro lacks, and why.
#pragma once

#include "report/model/report.h"

namespace tfmon::report {

void NoteMicro(Report& report);

}  // namespace tfmon::report
