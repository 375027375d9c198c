// Turns growth into findings. Who allocated a block is not always who keeps it.
#pragma once

#include <vector>

#include "report/analysis/leaks/growth.h"

namespace tfmon::report::leaks {

// The owner that keeps an account's growth.
size_t KeeperOf(const Growth& growth);

std::vector<Finding> FindingsOf(const Report& report, const Survey& survey);

}  // namespace tfmon::report::leaks
