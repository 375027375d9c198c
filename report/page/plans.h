// The data for the picture of each plan.
#pragma once

#include <nlohmann/json.hpp>

#include "report/model/report.h"

namespace tfmon::report {

nlohmann::json PlansOf(const Report& report);

}  // namespace tfmon::report
