// Finds subgraphs by their allocations, and starts to follow each at its first node. The thread
// must be inside tfmon, with no lock held.
#pragma once

#include "hooks/graph/graph.h"
#include "hooks/heap/thread_state.h"
#include "hooks/tflite/subgraph_layout.h"
#include "hooks/tflite/subgraph_search.h"

namespace tfmon {

// For what may be the second block that a Subgraph's constructor reserves. True if it is, and the
// mallocs for its nodes will not be seen in a redirected import.
bool LookForNewSubgraph(ThreadState& thread, Reserves reserves, const Call& call);

// For a block that may be a new node's temporaries. Null unless this thread is adding one.
Graph* GraphGettingNode(ThreadState& thread, const Call& call);

// During a call on the subgraph. Null if it is left alone.
Graph* FollowSubgraph(ThreadState& thread, const abi::Context& context, NodesSeen seen);

}  // namespace tfmon
