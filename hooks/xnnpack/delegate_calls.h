// Logs the blocks of the calls in which XNNPACK builds its tables: a kernel's init, its prepares
// and its first invoke. The thread must be inside tfmon.
#pragma once

#include <span>

#include "hooks/graph/graph.h"
#include "hooks/heap/thread_state.h"

namespace tfmon {

// A smaller partition would not show in the breakdown of the RSS.
inline constexpr int64_t kLeastBytesToName = 256 << 10;

bool IsXnnpack(BlobId name);

// Just before the call's scope is opened.
void BeginDelegateCall(ThreadState& thread, OwnerId owner, Phase phase);

// The same for a prepare, in its scope. False if it can say nothing new, and needs no end.
bool BeginPartitionsPrepare(ThreadState& thread, Graph& graph, size_t node);

inline bool HasDelegateCall(const ThreadState& thread) {
  return thread.recorder.Has(kFreesObserved);
}

// These three need a call to be under way.
void LogAllocation(const void* address, Block block, const Call& call);
// Before the block is freed.
void LogFree(const void* address);
bool IsInDelegateCall(const ThreadState& thread);

// These give the thread's log, if it has one, to the node. With the registry locked.
void EndDelegateInit(ThreadState& thread, Graph& graph, size_t node,
                     std::span<const int> replaced_nodes);
void EndDelegateCall(ThreadState& thread, Graph& graph, size_t node);

void AbandonDelegateCall(ThreadState& thread);

}  // namespace tfmon
