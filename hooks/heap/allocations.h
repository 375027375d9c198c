// Counts a block in full. The shim tries ThreadRecorder's hot path first, and comes here if not.
#pragma once

#include <cstddef>
#include <cstdint>

#include "hooks/heap/thread_state.h"

namespace tfmon {

// From this size on, a request is shown in the capture before it is forwarded: it may be the one
// that gets the process killed.
inline constexpr size_t kLargeRequestBytes = size_t{1} << 20;

void OnLargeRequest(size_t bytes, uintptr_t frame);
// `block` is null if the request was refused.
void OnAllocated(void* block, size_t bytes, const Call& call);

// These two spare a block from 4 KiB to 1 MiB the observer, the measures and all else that a thread
// with no SlowReason has no need of. The block has a quick cell. False: nothing has been done.
bool AddLargeQuickly(void* block, size_t bytes, const Call& call);
bool RemoveLargeQuickly(void* block);

// Before the real free: another thread may get the address at once. False if it was not counted.
bool OnFreeing(void* block);

// After a pause, counted blocks take the place of uncounted ones, which must not pass for growth.
inline bool MayBeReplacing(const ThreadState& thread) {
  return IsCounting(thread) && (Load(g_monitor.has_paused_a_thread) ||
                                g_recorder.storage.HasNoted(Limitation::kWasPaused));
}

// A realloc takes its block out of the map first, and then does one or the other.
Block TakeForRealloc(void* block);
// ShowMove must end it, once the new block is counted.
void OnReallocated(void* old_address, Block old_block);
void OnReallocRefused(void* old_address, Block old_block);

// When the thread's destructors run. It can go on allocating afterwards.
void OnThreadEnd();

}  // namespace tfmon
