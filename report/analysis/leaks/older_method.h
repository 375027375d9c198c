// Judges captures of formats 1 and 2, which have no history, as their own releases did.
#pragma once

#include <vector>

#include "report/model/report.h"

namespace tfmon::report::leaks {

std::vector<Finding> FindByOlderMethod(const Report& report);

}  // namespace tfmon::report::leaks
