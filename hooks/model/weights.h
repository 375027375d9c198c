// Follows the copies that are made of a model's weights: by each interpreter, and for each
// signature.
#pragma once

#include <cstdint>
#include <span>

#include "hooks/graph/graph.h"
#include "hooks/heap/thread_state.h"

namespace tfmon {

// The owner's live heap bytes, with all that this thread has done.
int64_t PublishedBytesOf(ThreadState& thread, OwnerId owner);

// `kept_bytes` is what the node's init allocated and did not free. With the registry locked.
void OnDelegateNodeAdded(Graph& graph, OwnerId init_owner, std::span<const int> replaced_nodes,
                         int64_t kept_bytes);

// After a subgraph's first invoke. The thread must be inside tfmon, and the registry locked.
void NoteUnpackedWeights(const Graph& graph);

}  // namespace tfmon
