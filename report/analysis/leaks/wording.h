// Growth in words.
#pragma once

#include <string>

#include "report/analysis/leaks/growth.h"

namespace tfmon::report::leaks {

// "2,000 invokes", "5 loads", "1.50 s".
std::string SpanText(AxisKind axis, double span);

// "Live bytes rose by 20.0 MB in 2,000 blocks over 2,000 invokes."
std::string RiseText(const Growth& growth);

// The threads whose stacks it is. 0 for any other account.
int64_t ThreadsOf(const Growth& growth);

}  // namespace tfmon::report::leaks
