// A leak's rate by the clock, and how long it has before a limit.
#pragma once

#include <span>

#include "report/analysis/leaks/growth.h"

namespace tfmon::report::leaks {

// Sets the finding's figures, and adds them to its evidence. `parts` are what it is made of.
void AddPace(const Report& report, std::span<const Growth> parts, Finding& finding);

}  // namespace tfmon::report::leaks
