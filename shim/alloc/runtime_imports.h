// The allocation functions that a stock runtime's imports are pointed at. They are how tfmon tells
// the runtime's blocks from the application's, at no cost to anyone else's calls.
#pragma once

#include <vector>

#include "hooks/attach/import_redirects.h"

namespace tfmon {

// At start, with the objects in look-up order. If the program wraps malloc, the calls go on to its
// functions, and not to tfmon's.
std::vector<Redirect> RuntimeImports(LoadedObjects objects);

}  // namespace tfmon
