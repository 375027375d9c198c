// The mapping functions that the library exports.
#pragma once

namespace tfmon {

// The thread must be inside tfmon.
void FindNextMappingFunctions();

}  // namespace tfmon
