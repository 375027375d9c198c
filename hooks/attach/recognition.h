// Tells a stock runtime's dynamic tensors and arenas from its other blocks.
//
// Nothing announces them, but the runtime stores such a block in its tensor or arena planner before
// it allocates again. So a block that may be one stays undecided until the thread's next call.
// The thread must be busy for all of these.
#pragma once

#include <span>

#include "hooks/attach/graph.h"
#include "hooks/core/thread_state.h"

namespace tfmon {

// For a block that the runtime's own code has just allocated.
bool ShouldStayUndecided(ThreadState& thread, size_t bytes, bool is_from_malloc);

// Charges the undecided block. `next_node` is about to run: the runtime may have allocated its
// outputs.
void DecideBlock(ThreadState& thread, Graph* next_graph = nullptr,
                 const abi::Node* next_node = nullptr);

// Before a free while a block is undecided. True if the free has been taken over: it releases the
// tensor or arena that the block replaces, and is counted after it.
bool DecideBeforeFree(ThreadState& thread, const void* address);

// For tensors whose data was stored later than that, as strings' is, or by the application.
void ClaimMissedTensors(ThreadState& thread, const Graph& graph, std::span<const int> tensors);

}  // namespace tfmon
