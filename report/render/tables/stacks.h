// A call stack in a few lines of the log.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "report/render/rows/table.h"

namespace tfmon::report::tables {

// Up to `most` frames, innermost first. One with Python in it leads with the user's own line, and
// is whole only if --limit asks for more. Not escaped.
std::vector<std::string> LinesOfStack(const View& view, std::span<const uint64_t> stack,
                                      size_t most);

}  // namespace tfmon::report::tables
