#include "shim/allocation_calls.h"

#include "hooks/attach/recognition.h"

namespace tfmon {

namespace {

// The batch is often open for the right account already, though the hot path could not know it.
[[gnu::always_inline]] inline bool TryCountInBatch(ThreadState& thread, void* block, size_t bytes,
                                                   uintptr_t frame, const void* site,
                                                   Origin origin) {
  if (bytes >= BlockMap::kSmallLimit || block == nullptr || frame > thread.stack_limit ||
      thread.is_busy || thread.owes_object_scan || thread.is_paused ||
      (thread.depth == 0 && thread.works_for != nullptr) || !IsRecording()) {
    return false;
  }
  RowId row = thread.row;
  if (origin != Origin::kAnyone) {
    if (ShouldStayUndecided(thread, bytes, origin == Origin::kRuntimeMalloc, site)) return false;
    if (thread.depth == 0 && !g_monitor.program_code.Contains(site)) row = kRuntimeRow;
  }
  const AccountId account = Load(g_recorder.storage.row(row).heap_account);
  if (!thread.recorder.TryAddTo(g_recorder.blocks, account, block, bytes)) return false;
  thread.has_allocated = true;
  if (row == thread.row) thread.recorder.OpenQuickPath();
  return true;
}

}  // namespace

void* CountSlowly(void* block, size_t bytes, uintptr_t frame, const void* site, Origin origin) {
  ThreadState& thread = g_thread;
  if (thread.is_in_runtime_new && !thread.is_busy) {
    thread.is_in_runtime_new = false;
    origin = Origin::kRuntimeOther;
    site = thread.new_site;
  }
  if (!TryCountInBatch(thread, block, bytes, frame, site, origin))
    OnAllocated(block, bytes, {frame, site, origin});
  return block;
}

void FreeSlowly(void* block, uint32_t* cell) {
  if (block == nullptr) return;
  if (cell == nullptr || !g_thread.recorder.TryRemoveOther(g_recorder, *cell)) OnFreeing(block);
  g_real.free(block);
}

// One free and one allocation. The old block leaves the map first, since once the real call has
// moved it, another thread may be given its address.
void* Reallocate(void* block, size_t bytes, const Call& call) {
  if (block == nullptr)
    return Allocate(bytes, call, [&] { return g_real.realloc(nullptr, bytes); });
  if (bytes >= kLargeRequestBytes) OnLargeRequest(bytes, call.frame);
  const Block old_block = TakeForRealloc(block);
  void* moved = g_real.realloc(block, bytes);
  if (moved == nullptr && bytes != 0) {
    OnReallocRefused(block, old_block);
  } else {
    OnReallocated(block, old_block);
  }
  return moved != nullptr || bytes != 0 ? Count(moved, bytes, call) : nullptr;
}

}  // namespace tfmon
