// The way from a thread's allocations to the steps of a runtime that builds a graph.
//
// A runtime's redirected malloc shows where those steps begin, at no cost to other callers. To see
// where they end, the thread's blocks are observed: they leave the hot path, and each is looked at.
// So are those of a thread that has constructed a Subgraph, if the runtime is not redirected.
//
// The functions here are called outside tfmon, unless they say otherwise.
#pragma once

#include <cstddef>

#include "hooks/attach/thread_watch.h"
#include "hooks/graph/graph_registry.h"
#include "hooks/heap/observer.h"

namespace tfmon {

// Makes attachment the heap's observer.
void ObserveHeap();

// A thread whose blocks are observed calls this before a mapping is charged.
void BeforeObservedMapping(ThreadState& thread);

void LookAtRuntimesBlock(ThreadState& thread, const void* block, size_t bytes, const Call& call);

// A redirected malloc calls this last, outside any invoke.
[[gnu::always_inline]] inline void AfterRuntimesMalloc(ThreadState& thread, const void* block,
                                                       size_t bytes, const Call& call) {
  const PlanSizes& sizes = g_graphs.plan_sizes();
  if (bytes == sizeof(abi::IntArray) || sizes.MayBeArray(bytes) || sizes.MayBeSaved(bytes))
    LookAtRuntimesBlock(thread, block, bytes, call);
  g_watch.latest_block = block;
}

// The prepare that a hook has just reported ends when the graph's run of prepares does. The thread
// must be inside tfmon, with the registry locked.
void WatchPrepares(ThreadState& thread, Graph& graph);

}  // namespace tfmon
