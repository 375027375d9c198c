// Puts off the capture's tables in a descendant, since most are commands that end at once.
//
// Meanwhile the allocator's calls go through stand-ins that keep a short log, which is replayed
// into the tables once they are needed, so counts stay exact. The tables are needed when the log is
// full, for a large block, for a second thread, and by any code that asks HasStarted. All that
// takes the loader's lock has been done at the start, so that moment may come inside any call.
#pragma once

#include <cstdint>

namespace tfmon {

// Opens the recorder, or in a descendant begins the log. False if there is no memory.
bool OpenTablesOrPutOff(uint32_t granule_shift);
bool AreTablesPutOff();
// Opens them now, if they are put off. The thread must be inside tfmon. False if they stay closed,
// as in the child of a vfork.
bool OpenPutOffTables();
// The same from outside tfmon, and with the rest of the start if the constructor has run.
void NeedTables();
// Whether a process whose tables are put off has nonetheless become large or long-lived.
bool IsPutOffProcessWorthACapture();

}  // namespace tfmon
