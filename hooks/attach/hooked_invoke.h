// Finds the end of an invoke that the hooks reported, and that failed: the runtime then skips their
// End calls. The invoke is over once the function that began it is no longer on the stack. The
// thread must be inside tfmon.
#pragma once

#include "hooks/heap/thread_state.h"

namespace tfmon {

// In the hook that has just opened the scope of an outermost invoke.
void NoteHookedInvoke(ThreadState& thread);
// In the hook that begins an op.
void ConfirmHookedInvoke(ThreadState& thread);
// Before a block or a mapping is charged. The thread must have no undecided block. True if it has
// closed a scope.
bool CloseHookedInvokeIfOver(ThreadState& thread, uintptr_t frame);

}  // namespace tfmon
