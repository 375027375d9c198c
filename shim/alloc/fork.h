// Gives a forked child a capture of its own, and no lock that another thread holds.
#pragma once

namespace tfmon {

// As early as possible: the first to register prepares last, after the host's handlers have
// stopped the threads that they must.
void WatchForks();

// glibc's daemon ends its parent without calling the exported _exit, so the thread's next fork
// records that end and clears the setting. Returns the setting as it was.
bool SetEndsAfterFork(bool ends);

}  // namespace tfmon
