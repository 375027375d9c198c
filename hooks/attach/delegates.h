// Charges what a delegate allocates in its own prepare to it, and learns its name.
//
//   save the plan   [ delegate's prepare:  ask for the plan  ...  ReplaceNodeSubsets...  ... ]
//   `-> a sign                             `-> a sign             `-> its name
//
// Either sign is a block of a size that tfmon knows, with the subgraph on the stack. If the
// Subgraph has kept that block by the thread's next allocation, and is in a delegate's hands, a
// scope opens. It has the owner of the delegate's first node's init. The delegate's nodes need none
// of this: see nodes.h. The thread must be inside tfmon, with no lock held.
//
// Once the first sign has held in a runtime, it is looked for only at the same call site.
#pragma once

#include <cstddef>

#include "hooks/heap/scopes.h"

namespace tfmon {

// After a block of the runtime's that has one of the sizes in PlanSizes.
void LookForDelegate(ThreadState& thread, const void* block, size_t bytes, const Call& call);
// Before the thread's next block is charged.
void FollowDelegateSign(ThreadState& thread, size_t bytes, const Call& call);
// For a scope that it opened.
bool IsDelegatePrepareOver(const Scope& scope);

}  // namespace tfmon
