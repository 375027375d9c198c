// Records how the program ended, and its highest RSS.
#pragma once

#include "buffer/format/layout.h"

namespace tfmon {

// Safe in a signal handler. False if the end is recorded already, and in a child of vfork, whose
// memory is its parent's.
bool RecordEnd(Exit exit, int status);
// For an end that runs no exit handlers, once it is recorded.
void SealAfter(Exit exit);
// The exec has failed.
void TakeEndBack();

}  // namespace tfmon
