// Finds the steps that the remedies need, in a process that records nothing. Without the block map
// and the registry it follows no node, and keeps only a table of the live Subgraphs.
//
// A Subgraph is found in its constructor, as subgraph_search.h tells. A delegate's first act is to
// ask for the plan, for which the runtime calls malloc with the Subgraph on the stack. The context
// then has a real ReplaceNodeSubsets... in the place of its stub, and tfmon steps in front of that.
//
// These functions are called outside tfmon, unless they say otherwise.
#pragma once

#include <cstddef>

#include "hooks/heap/thread_state.h"

namespace tfmon {

// At start, inside tfmon.
void OpenUnrecordedLoads();
bool HasSeenSubgraph();

// After each malloc that succeeded, and before each free.
void WatchMalloc(const void* block, size_t bytes, const Call& call);
void WatchFree(const void* block);

}  // namespace tfmon
