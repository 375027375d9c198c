// The scopes that an instrumented runtime reports. The thread must be inside tfmon for all of
// these.
#pragma once

#include <cstdint>

#include "hooks/heap/scopes.h"

namespace tfmon {

// Through the hooks, all models look like one.
OwnerId SubgraphOwnerOfHooks(int subgraph);

// Each Begin returns the depth of the new scope, or 0 if there is none.
uint16_t BeginHookOp(ThreadState& thread, Phase phase, const char* name, int subgraph, int node,
                     uintptr_t frame);
uint16_t BeginHookSubgraph(ThreadState& thread, const char* name, int subgraph, uintptr_t frame);
// Also closes whatever an error left open inside it.
void EndHookScope(ThreadState& thread, ScopeKind kind, uintptr_t depth);

// Prepare has no End: it lasts until the next thing that the runtime reports.
void EndHookPrepare(ThreadState& thread);

}  // namespace tfmon
