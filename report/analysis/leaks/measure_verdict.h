// The verdict on one measure, by its own history and by what it left.
#pragma once

#include "buffer/record/measures.h"
#include "report/model/report.h"

namespace tfmon::report::leaks {

LeakVerdict VerdictOf(const Measure& measure);

}  // namespace tfmon::report::leaks
