#include "shim/alloc/allocation_calls.h"

#include <utility>

#include "hooks/attach/runtime_watch.h"
#include "hooks/heap/scopes.h"

namespace tfmon {
namespace {

// Pending counts for the call's account are often all that the hot path lacked.
[[gnu::always_inline]] inline bool TryOpenQuickPath(ThreadState& thread, size_t bytes,
                                                    const Call& call) {
  OpenDeferredScope(thread);
  if (bytes >= Load(g_recorder.quick_bytes) || call.frame > thread.stack_limit ||
      thread.is_inside_tfmon || thread.new_link_maps.count != 0 || thread.watch.is_on ||
      thread.is_paused || thread.recorder.HasUndecided() || thread.new_call.site != nullptr ||
      thread.new_stack_bytes != 0 || MayBeTensorOrArena(thread, bytes, call)) {
    return false;
  }
  const Scope* scope = Innermost(thread);
  const AccountId account = PayerOf(thread, scope, IsRuntimes(call)).heap_account;
  if (account == 0 || g_recorder.histories.growth_sampler.WantsSmallBlocks(account) ||
      !thread.recorder.TryOpenPending(g_recorder, account))
    return false;
  thread.has_allocated = true;
  const bool is_for_all = scope != nullptr && !TellsCallersApart(*scope);
  if (is_for_all || account == kApplicationAccount) {
    thread.recorder.OpenQuickPath(g_recorder, Caller::kAnyone);
  }
  if (is_for_all || account == kRuntimeAccount) {
    thread.recorder.OpenQuickPath(g_recorder, Caller::kRuntime);
  }
  return true;
}

[[gnu::noinline]] void* CountWatched(void* block, size_t bytes, const Call& call) {
  BeforeWatchedBlock(g_thread, bytes, call);
  OnAllocated(block, bytes, call);
  AfterWatchedBlock(g_thread, block, bytes, call);
  return block;
}

[[gnu::noinline]] void* CountInFull(void* block, size_t bytes, uintptr_t frame, const void* site,
                                    Origin origin) {
  ThreadState& thread = g_thread;
  if (thread.new_call.site != nullptr && !thread.is_inside_tfmon) {
    const Call call = std::exchange(thread.new_call, {});
    return CountSlowly(block, bytes, frame, call.site, call.origin);
  }
  if (IsWatched(thread, bytes)) [[unlikely]]
    return CountWatched(block, bytes, {frame, site, origin});
  OnAllocated(block, bytes, {frame, site, origin});
  return block;
}

// The most that an uncounted block held, if its end may be taken for another's growth.
uint64_t ReplacedBytesOf(void* block) {
  if (!MayBeReplacing(g_thread) || std::exchange(g_thread.frees_hooks_block, false)) return 0;
  // glibc's would misread the block of an allocator that has none.
  constexpr uint64_t kAnySize = 1 << 30;
  const bool can_ask =
      g_monitor.is_next_glibc ||
      g_monitor.allocator_code.Contains(reinterpret_cast<void*>(g_next.malloc_usable_size));
  return can_ask ? g_real.malloc_usable_size(block) : kAnySize;
}

void AddReplaced(uint64_t bytes) {
  if (bytes != 0) g_recorder.histories.AddReplaced(bytes);
}

[[gnu::noinline]] void FreeInFull(void* block, const uint32_t* cell) {
  if (block == nullptr) return;
  if (g_recorder.blocks.IsAbsent(block, cell) || !OnFreeing(block))
    AddReplaced(ReplacedBytesOf(block));
  g_real.free(block);
}

}  // namespace

void* MallocSlowly(size_t bytes, uintptr_t frame, const void* site, Origin origin) {
  if (bytes >= kLargeRequestBytes) [[unlikely]]
    OnLargeRequest(bytes, frame);
  return CountSlowly(g_real.malloc(bytes), bytes, frame, site, origin);
}

[[gnu::noinline]] void* CountSlowly(void* block, size_t bytes, uintptr_t frame, const void* site,
                                    Origin origin) {
  uint32_t* cell = EmptyCellOf(block);
  if (cell != nullptr && TryOpenQuickPath(g_thread, bytes, {frame, site, origin})) [[likely]]
    return AddToPending(block, *cell, bytes);
  return CountInFull(block, bytes, frame, site, origin);
}

[[gnu::noinline]] void* FlushAndReturn(void* block) {
  ThreadState& thread = g_thread;
  // It may hold the ledger. The next block will bring it here again.
  if (thread.is_inside_tfmon) return block;
  const InsideTfmon inside(thread);
  thread.recorder.Flush(g_recorder);
  NoteGrowth();
  return block;
}

[[gnu::noinline]] void FlushAndFree(void* block) { g_real.free(FlushAndReturn(block)); }

void FreeSlowly(void* block, uint32_t* cell) {
  ThreadState& thread = g_thread;
  if (cell == nullptr || *cell <= CellPage::kEmpty) return FreeInFull(block, cell);
  if (thread.recorder.TryRemoveFromOtherPending(*cell)) return g_real.free(block);
  if (!thread.is_inside_tfmon && !thread.recorder.HasUndecided() &&
      thread.recorder.TryOpenPending(g_recorder, *cell >> BlockMap::kSizeBits)) [[likely]] {
    const uint64_t tally = thread.recorder.TallyOf(*cell);
    if (ThreadRecorder::IsOfOpenPending(tally)) return RemoveFromPending(block, *cell, tally);
  }
  FreeInFull(block, cell);
}

// One free and one allocation. The old block leaves the map first, since once the real call has
// moved it, another thread may be given its address.
void* Reallocate(void* block, size_t bytes, const Call& call) {
  if (block == nullptr)
    return Allocate(bytes, call, [&] { return g_real.realloc(nullptr, bytes); });
  if (bytes >= kLargeRequestBytes) OnLargeRequest(bytes, call.frame);
  const Block old_block = TakeForRealloc(block);
  const uint64_t replaced = old_block.account == 0 ? ReplacedBytesOf(block) : 0;
  void* moved = g_real.realloc(block, bytes);
  if (moved == nullptr && bytes != 0) {
    OnReallocRefused(block, old_block);
  } else {
    OnReallocated(block, old_block);
    AddReplaced(replaced);
  }
  if (moved != nullptr || bytes != 0) Count(moved, bytes, call);
  g_thread.recorder.ShowMove({});
  return moved;
}

}  // namespace tfmon
