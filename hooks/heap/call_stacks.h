// Gives blocks to the call stacks that allocate them, which join native frames and Python's.
#pragma once

#include "hooks/heap/thread_state.h"

namespace tfmon {

// The thread must be inside tfmon for all of these.
AccountId AccountOfCallSite(ThreadState& thread, OwnerId owner);
void ReleaseStackCache(ThreadState& thread);
// The thread's innermost line in the user's own Python files, as a PythonFrame, or 0.
uint64_t UsersPythonLine(ThreadState& thread);

// The account for a new block or mapping: its site's if it is sampled, and otherwise `parent`. It
// waits for no lock before the table of mappings, which the caller may hold.
AccountId SampleSite(AccountId parent, uint64_t bytes, bool holds_mappings = false);
// For the block that glibc allocates when it maps a thread's stack, and frees when it unmaps it.
AccountId AccountOfThreadStack(AccountId parent, size_t stack_bytes);

}  // namespace tfmon
