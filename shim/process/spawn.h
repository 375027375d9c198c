// posix_spawn and popen, whose child executes its program without calling an exported function.
#pragma once

namespace tfmon {

// At start: later, dlsym would wipe a message that the host has yet to get from dlerror.
void FindNextSpawningFunctions();

}  // namespace tfmon
