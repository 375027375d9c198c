// The steps of a runtime that the calling thread waits for. While it waits for any, it has set
// kBlocksObserved, and observer.cc looks at each of its blocks.
#pragma once

#include <array>
#include <cstdint>

#include "hooks/graph/graph.h"
#include "hooks/heap/thread_state.h"

namespace tfmon {

// A sign that the thread's next block is a delegate's: see delegates.h.
struct DelegateSign {
  GraphHandle graph;
  const void* block = nullptr;  // The sign holds if the Subgraph has kept it. Null: it holds.
  const void* site = nullptr;   // Of the block's allocation.
  OwnerId owner = 0;            // 0: not known yet.
  bool is_early = false;        // The delegate has yet to ask for the plan.
  bool came_by_new = false;
};

// Where a function that is running will return to.
struct ReturnPoint {
  uintptr_t stack_pointer = 0;
  uintptr_t address = 0;
  bool operator==(const ReturnPoint&) const = default;
};

// The calls between an allocation and the invoke, as the places of their return addresses.
struct CallChain {
  uintptr_t frame = 0;  // The allocation's. 0: no chain is known.
  uint64_t hash = 0;    // Of the return addresses.
  uint8_t count = 0;
  std::array<int16_t, 19> words_above_frame{};
};

// The outermost invoke that a hook has reported: see hooked_invoke.h.
struct HookedInvoke {
  uint16_t depth = 0;        // With its scope open.
  uint16_t checks_left = 0;  // For the op that began last.
  // Those of the hook's caller and of that one's, since the first may only forward the call.
  std::array<ReturnPoint, 2> candidates{};
  ReturnPoint end;         // The first of them that was still on the stack at the first op.
  CallChain known_inside;  // The latest that was walked, and led to the invoke.
};

struct ThreadWatch {
  // Each of these is a reason to observe the thread's blocks, as is a scope that IsPolled.
  uint32_t node_blocks_left = 0;  // Each of them may be a new node's.
  DelegateSign delegate;
  GraphHandle preparing;  // Of the prepare that a hook reported last.
  int first_prepared = 0;
  HookedInvoke hooked_invoke;
  Graph* unsettled = nullptr;  // A kernel of it is being called, and some nodes are not wrapped.

  const void* latest_block = nullptr;
  const void* tensor_reserve = nullptr;      // The latest large block, if it has that size.
  WorkerGroup* own_workers = nullptr;        // Started inside ops that the hooks reported.
  WorkerGroup* unclaimed_workers = nullptr;  // Just started by the runtime, perhaps for a delegate.

  bool IsWaiting() const {
    return node_blocks_left != 0 || delegate.graph.graph != nullptr || preparing.graph != nullptr ||
           hooked_invoke.checks_left != 0;
  }
};

TFMON_THREAD_LOCAL ThreadWatch g_watch;

// This is for a runtime that may add nodes where its redirected malloc does not look. The limit is
// more than a large subgraph's tensors take, and ends the wait if the interpreter never runs here.
inline void LookForNodes(ThreadState& thread) {
  g_watch.node_blocks_left = 1 << 18;
  thread.recorder.Set(kBlocksObserved);
}
inline void StopLookingForNodes() { g_watch.node_blocks_left = 0; }

}  // namespace tfmon
