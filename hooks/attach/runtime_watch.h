// The way from a thread's allocations to the steps of a runtime that builds a graph.
//
// A runtime's redirected malloc shows where those begin, at no cost to other callers. To see where
// they end, the thread's watch is turned on: its blocks then leave the hot path, and each is looked
// at. So are those of a thread that has constructed a Subgraph, if the runtime is not redirected.
//
// These are called outside tfmon, unless it says otherwise.
#pragma once

#include <cstddef>

#include "hooks/graph/graph_registry.h"
#include "hooks/heap/thread_state.h"
#include "hooks/tflite/subgraph_search.h"

namespace tfmon {

inline bool IsWatched(const ThreadState& thread, size_t bytes) {
  return thread.watch.is_on ||
         (bytes >= kTensorReserveBytes &&
          (thread.watch.tensor_reserve != nullptr || MayBeTensorReserve(bytes)));
}
// Round the counting of a block that IsWatched.
void BeforeWatchedBlock(ThreadState& thread, size_t bytes, const Call& call);
void AfterWatchedBlock(ThreadState& thread, const void* block, size_t bytes, const Call& call);
// Before a mapping is charged, while the watch is on.
void BeforeWatchedMapping(ThreadState& thread);

void LookAtRuntimesBlock(ThreadState& thread, const void* block, size_t bytes, const Call& call);

// After a redirected malloc, outside any invoke.
[[gnu::always_inline]] inline void AfterRuntimesMalloc(ThreadState& thread, const void* block,
                                                       size_t bytes, const Call& call) {
  const PlanSizes& sizes = g_graphs.plan_sizes();
  if (bytes == sizeof(abi::IntArray) || sizes.MayBeArray(bytes) || sizes.MayBeSaved(bytes))
    LookAtRuntimesBlock(thread, block, bytes, call);
  thread.watch.latest_block = block;
}

// The rest are called inside tfmon, with no lock held.

// Ends the scopes whose steps are over. The thread must have no undecided block.
void CatchUpWithRuntime(ThreadState& thread);

// The prepare that a hook has just reported ends when the graph's run of prepares does. With the
// registry locked.
void WatchPrepares(ThreadState& thread, Graph& graph);

}  // namespace tfmon
