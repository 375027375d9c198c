// The mapping functions that the library exports.
#pragma once

namespace tfmon {

// The thread must be busy.
void FindNextMappingFunctions();

}  // namespace tfmon
