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
void* NoteRiseAndReturn(const uint32_t* cell, void* block);
void FreeSlowly(void* block, uint32_t* cell);
// These two are the hot path of a block that has no full cell, once there are byte cells.
void* CountBesideCell(size_t bytes, void* block);
void FreeBesideCell(void* block, uint32_t* cell);
void FlushAndFree(void* block);
void* Reallocate(void* block, size_t bytes, const Call& call);

// A runtime's call of operator new, or of a program's wrapper, that has yet to reach malloc.
TFMON_THREAD_LOCAL Call g_marked_call;

// Whether the block is simply for whoever the thread's slot shows as running.
[[gnu::always_inline]] inline bool IsQuick(size_t bytes, const Call& call) {
  const ThreadState& thread = g_thread;
  if (!thread.recorder.IsQuick(bytes) || call.frame > thread.stack_limit) return false;
  return call.origin == Origin::kAnyone ||
         (!MayBeTensorOrArena(thread, bytes, call) && (thread.depth != 0 || IsRuntimes(call)));
}

// The hot path, for a call that IsQuick. Another process may have set the pause.
template <class Otherwise>
[[gnu::always_inline]] inline void* CountQuickly(void* block, size_t bytes, Origin origin,
                                                 Otherwise otherwise) {
  uint32_t* cell = g_recorder.blocks.QuickCell(block);
  if (cell == nullptr) [[unlikely]]
    return otherwise();
  if (*cell != CellPage::kEmpty) [[unlikely]] {
    const bool may_have_byte =
        origin == Origin::kAnyone && Load(*cell) == 0 && g_recorder.blocks.HasByteCells();
    return may_have_byte ? CountBesideCell(bytes, block) : otherwise();
  }
  const Caller caller = origin == Origin::kAnyone ? Caller::kAnyone : Caller::kRuntime;
  const Tallied tallied = g_thread.recorder.AddQuickly(*cell, bytes, caller,
                                                       LoadInPlace(g_recorder.header().is_paused));
  if (tallied == Tallied::kYes) [[likely]]
    return block;
  return tallied == Tallied::kNo ? otherwise() : NoteRiseAndReturn(cell, block);
}

[[gnu::always_inline]] inline void* Count(void* block, size_t bytes, const Call& call) {
  const auto slowly = [&] { return CountSlowly(block, bytes, call.frame, call.site, call.origin); };
  return IsQuick(bytes, call) ? CountQuickly(block, bytes, call.origin, slowly) : slowly();
}

[[gnu::always_inline]] inline void* RealMalloc(size_t bytes) {
  void* block = g_real.malloc(bytes);
#ifdef __x86_64__
  // The block is returned in this register, and GCC would move it out and back.
  __asm__("" : "+a"(block));
#endif
  return block;
}

// MallocQuickly has declined the block. The call was quick, so its frame and its site do not
// matter.
void* CountDeclined(size_t bytes, void* block, Origin origin);

// For a call that IsQuick. It is a function of its own, so that the one that asks needs no frame.
template <Origin kOrigin>
[[gnu::noinline]] void* MallocQuickly(size_t bytes) {
  void* block = RealMalloc(bytes);
  return CountQuickly(block, bytes, kOrigin, [&] { return CountDeclined(bytes, block, kOrigin); });
}

template <class Forward>
[[gnu::always_inline]] inline void* Allocate(size_t bytes, const Call& call, Forward forward) {
  if (g_only_forwards) [[unlikely]]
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
  if (g_only_forwards) [[unlikely]]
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

[[gnu::always_inline]] inline void FreeBlock(void* block) {
  uint32_t* cell = g_recorder.blocks.QuickCell(block);
  if (cell != nullptr) [[likely]] {
    const Tallied tallied = g_thread.recorder.RemoveQuickly(*cell);
    if (tallied == Tallied::kYes) [[likely]]
      return g_real.free(block);
    if (tallied == Tallied::kOverAllowance) return FlushAndFree(block);
    if (Load(*cell) > CellPage::kEmpty) return FreeSlowly(block, cell);
  }
  // A runtime frees a null pointer as often as a block.
  if (block == nullptr) return;
  if (cell != nullptr && g_recorder.blocks.HasByteCells()) return FreeBesideCell(block, cell);
  const Header* header = g_recorder.storage.header;
  if ((header == nullptr || LoadInPlace(header->is_paused) != 0) &&
      g_recorder.blocks.IsAbsent(block, cell)) [[likely]]
    return g_real.free(block);
  FreeSlowly(block, cell);
}

}  // namespace tfmon
