// How the log and the page arrange findings.
#pragma once

#include "report/render/rows/table.h"

namespace tfmon::report::tables::findings {

// Those of `items` with the same kind and advice, which people need to read only once.
std::vector<std::vector<const Finding*>> GroupAlike(const Report& report,
                                                    const std::vector<size_t>& items);
}  // namespace tfmon::report::tables::findings
