// Writes the results when the process exits.
#pragma once

namespace tfmon {

// Exit handlers run in reverse, so the earlier this is called, the less can come after tfmon's. It
// must not be called inside malloc, which the C library calls with its list of handlers locked.
void WatchExit();

}  // namespace tfmon
