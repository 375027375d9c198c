// Gives blocks to the call stacks that allocate them, which join native frames and Python's.
#pragma once

#include "hooks/heap/thread_state.h"

namespace tfmon {

// The thread must be inside tfmon for all of these.
AccountId AccountOfCallSite(ThreadState& thread, OwnerId owner);
void ReleaseStackCache(ThreadState& thread);
// The thread's innermost line in the user's own Python files, as a PythonFrame, or 0.
uint64_t UsersPythonLine(ThreadState& thread);

// A new block or mapping that may get a stack.
struct NewBlock {
  AccountId parent;
  uint64_t bytes;
  const void* caller;  // The return address of its call, or null.
  // If so, no lock before the table of mappings is waited for.
  bool holds_mappings = false;
};
// The account for a block that the sampler has chosen: its site's, or the parent if there is none.
AccountId AccountOfSample(ThreadState& thread, const NewBlock& block, Sampling sampling);
// The account for a mapping, which may be sampled.
AccountId AccountOfMapping(ThreadState& thread, const NewBlock& mapping);
// For the block that glibc allocates when it maps a thread's stack, and frees when it unmaps it.
AccountId AccountOfThreadStack(AccountId parent, size_t stack_bytes);

}  // namespace tfmon
