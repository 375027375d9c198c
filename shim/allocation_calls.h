// What every allocation function does: forward to the real allocator, and count. The hot path is
// inlined into each exported symbol; everything else is a call that does not come back to it.
#pragma once

#include <cstddef>

#include "hooks/allocations.h"
#include "shim/real_allocator.h"

// The frame and return address of the function that it stands in.
#define TFMON_CALL(...) (::tfmon::Call{TFMON_FRAME(), __builtin_return_address(0), __VA_ARGS__})

namespace tfmon {

// Returns `block`, so that it can be a tail call.
void* CountSlowly(void* block, size_t bytes, uintptr_t frame, const void* site, Origin origin);
void FreeSlowly(void* block, uint32_t* cell);
void* Reallocate(void* block, size_t bytes, const Call& call);

[[gnu::always_inline]] inline void* Count(void* block, size_t bytes, const Call& call) {
  ThreadState& thread = g_thread;
  if (call.origin == Origin::kAnyone && bytes < BlockMap::kSmallLimit && block != nullptr &&
      call.frame <= thread.stack_limit && thread.recorder.TryAdd(g_recorder.blocks, block, bytes))
      [[likely]] {
    return block;
  }
  if (bytes < kLargeRequestBytes && IsPaused(thread)) return block;
  return CountSlowly(block, bytes, call.frame, call.site, call.origin);
}

template <class Forward>
[[gnu::always_inline]] inline void* Allocate(size_t bytes, const Call& call, Forward forward) {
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

[[gnu::always_inline]] inline void FreeBlock(void* block) {
  uint32_t* cell = g_recorder.blocks.QuickCell(block);
  if (cell != nullptr && g_thread.recorder.TryRemove(*cell)) [[likely]]
    return g_real.free(block);
  if (g_recorder.blocks.IsAbsent(block, cell)) return g_real.free(block);
  FreeSlowly(block, cell);
}

}  // namespace tfmon
