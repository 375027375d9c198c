// Copies what explains a subgraph's memory into the capture, while the runtime still has it.
// The work is done when an arena sets a record or the input changes, not on every invoke.
// The thread must be inside tfmon, and be the one that runs the interpreter.
#pragma once

#include "hooks/graph/graph.h"
#include "hooks/heap/thread_state.h"

namespace tfmon {

// With the registry locked.
void OnArenaAllocated(Graph& graph, AccountKind kind, ArenaBlock block);

// Before the first op's prepare, since the process may be killed in any of them.
void InspectBeforePrepares(const Graph& graph);
void InspectBeforeInvoke(Graph& graph);
void InspectAfterInvoke(ThreadState& thread, Graph& graph);

// For a snapshot, which has found the graph's arenas and partitions. With the registry locked.
void DescribeAsFound(Graph& graph);

}  // namespace tfmon
