// What every allocation function does: forward to the real allocator, and count. The hot path is
// inlined into each exported symbol; everything else is a call that does not come back to it.
#pragma once

#include <cstddef>

#include "hooks/attach/block_classifier.h"
#include "hooks/heap/allocations.h"
#include "shim/alloc/real_allocator.h"

// The frame and return address of the function that it stands in.
#define TFMON_CALL(...) (::tfmon::Call{TFMON_FRAME(), __builtin_return_address(0), __VA_ARGS__})

namespace tfmon {

// Each takes a Call's fields apart, and returns the block, so that it can be a tail call.
void* MallocSlowly(size_t bytes, uintptr_t frame, const void* site, Origin origin);
void* CountSlowly(void* block, size_t bytes, uintptr_t frame, const void* site, Origin origin);
void* FlushAndReturn(void* block);
void FreeSlowly(void* block, uint32_t* cell);
void FlushAndFree(void* block);
void* Reallocate(void* block, size_t bytes, const Call& call);

// Whether the block belongs in the thread's open pending counts.
[[gnu::always_inline]] inline bool IsQuick(size_t bytes, const Call& call) {
  const ThreadState& thread = g_thread;
  const Caller caller = call.origin == Origin::kAnyone ? Caller::kAnyone : Caller::kRuntime;
  if (!thread.recorder.IsQuick(caller, bytes) || call.frame > thread.stack_limit) return false;
  return caller == Caller::kAnyone ||
         (!MayBeTensorOrArena(thread, bytes, call) && (thread.depth != 0 || IsRuntimes(call)));
}

// Null if the hot path cannot count the block. Another process may have set the pause.
[[gnu::always_inline]] inline uint32_t* EmptyCellOf(const void* block) {
  uint32_t* cell = g_recorder.blocks.QuickCell(block);
  if (cell == nullptr) return nullptr;
  return *cell - Load(g_recorder.header().is_paused) == CellPage::kEmpty ? cell : nullptr;
}

[[gnu::always_inline]] inline void* AddToPending(void* block, uint32_t& cell, size_t bytes) {
  if (g_thread.recorder.AddToPending(cell, bytes)) [[likely]]
    return block;
  return FlushAndReturn(block);
}

[[gnu::always_inline]] inline void* Count(void* block, size_t bytes, const Call& call) {
  uint32_t* cell = IsQuick(bytes, call) ? EmptyCellOf(block) : nullptr;
  if (cell != nullptr) [[likely]]
    return AddToPending(block, *cell, bytes);
  return CountSlowly(block, bytes, call.frame, call.site, call.origin);
}

// For a call that IsQuick. It is a function of its own, so that the one that asks needs no frame.
template <Origin kOrigin>
[[gnu::noinline]] void* MallocQuickly(size_t bytes) {
  void* block = g_real.malloc(bytes);
  if (uint32_t* cell = EmptyCellOf(block)) [[likely]]
    return AddToPending(block, *cell, bytes);
  return CountSlowly(block, bytes, 0, nullptr, kOrigin);
}

template <class Forward>
[[gnu::always_inline]] inline void* Allocate(size_t bytes, const Call& call, Forward forward) {
  if (g_is_beside_sanitizer) [[unlikely]]
    return forward();
  if (bytes >= kLargeRequestBytes) [[unlikely]]
    OnLargeRequest(bytes, call.frame);
  return Count(forward(), bytes, call);
}

[[gnu::always_inline]] inline void* AllocateZeroed(size_t count, size_t size, const Call& call) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes)) bytes = SIZE_MAX;
  return Allocate(bytes, call, [&] { return g_real.calloc(count, size); });
}

[[gnu::always_inline]] inline int AllocateAligned(void** result, size_t alignment, size_t bytes,
                                                  const Call& call) {
  if (g_is_beside_sanitizer) [[unlikely]]
    return g_real.posix_memalign(result, alignment, bytes);
  if (bytes >= kLargeRequestBytes) [[unlikely]]
    OnLargeRequest(bytes, call.frame);
  const int error = g_real.posix_memalign(result, alignment, bytes);
  if (error == EINVAL) {
    g_thread.recorder.ShowRequest(0);
  } else {
    Count(error == 0 ? *result : nullptr, bytes, call);
  }
  return error;
}

[[gnu::always_inline]] inline void RemoveFromPending(void* block, uint32_t& cell, uint64_t tally) {
  if (g_thread.recorder.RemoveFromPending(cell, tally)) [[likely]]
    return g_real.free(block);
  FlushAndFree(block);
}

[[gnu::always_inline]] inline void FreeBlock(void* block) {
  uint32_t* cell = g_recorder.blocks.QuickCell(block);
  if (cell != nullptr) [[likely]] {
    const uint64_t tally = g_thread.recorder.TallyOf(*cell);
    if (ThreadRecorder::IsOfOpenPending(tally)) [[likely]]
      return RemoveFromPending(block, *cell, tally);
  }
  const Header* header = g_recorder.storage.header;
  if (g_recorder.blocks.IsAbsent(block, cell) &&
      (header == nullptr || Load(header->is_paused) != 0))
    return g_real.free(block);
  FreeSlowly(block, cell);
}

}  // namespace tfmon
