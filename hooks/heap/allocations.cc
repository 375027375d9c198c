#include "hooks/heap/allocations.h"

#include <utility>

#include "hooks/attach/block_classifier.h"
#include "hooks/attach/catch_up.h"
#include "hooks/graph/graph_registry.h"
#include "hooks/heap/call_stacks.h"
#include "hooks/heap/measured_blocks.h"
#include "hooks/heap/scopes.h"
#include "hooks/xnnpack/delegate_calls.h"

namespace tfmon {
namespace {

void CountRefusal(ThreadState& thread, size_t bytes, OwnerId owner) {
  thread.recorder.PublishAnd(g_recorder, [&] {
    Refusal& refusal = g_recorder.header().refusal;
    refusal = {refusal.count + 1, bytes, thread.recorder.thread_id(), owner};
  });
}

AccountId AccountOf(ThreadState& thread, OwnerId owner, size_t bytes, const Call& call) {
  if (thread.new_stack_bytes != 0 && g_monitor.loader_code.Contains(call.site)) [[unlikely]] {
    return AccountOfThreadStack(g_recorder.catalog.HeapAccount(owner),
                                std::exchange(thread.new_stack_bytes, 0));
  }
  if (g_monitor.takes_stacks && bytes >= g_monitor.stack_min_bytes)
    return AccountOfCallSite(thread, owner);
  const AccountId heap = g_recorder.catalog.HeapAccount(owner);
  if (!g_recorder.histories.growth_sampler.Has(heap)) return heap;
  // A buffer that realloc grows stays in the sample.
  const Account& moved = g_recorder.storage.account(thread.recorder.moving_account());
  return moved.is_sample != 0 && moved.parent == heap ? thread.recorder.moving_account()
                                                      : SampleSite(heap, bytes);
}

void Count(ThreadState& thread, void* block, size_t bytes, const Call& call) {
  CatchUpOnThread(thread, call.frame);
  const OwnerId owner = PayerOf(thread, Innermost(thread), IsRuntimes(call)).owner;
  if (block == nullptr) return CountRefusal(thread, bytes, owner);
  const AccountId account = AccountOf(thread, owner, bytes, call);
  thread.has_allocated = true;
  AddToMeasures(block, {account, bytes});
  // A worker ends no invoke, so this is what gets its blocks into the right one.
  if (thread.works_for != nullptr && !thread.recorder.IsOpenFor(account) &&
      thread.recorder.HasUnpublished()) {
    thread.recorder.Publish(g_recorder);
  }
  if (MayBeTensorOrArena(thread, bytes, call)) {
    AddUndecided(thread, block, {account, bytes}, call);
  } else {
    thread.recorder.Add(g_recorder, block, {account, bytes});
  }
  if (thread.watch.delegate_call != nullptr) [[unlikely]]
    LogAllocation(thread, block, {account, bytes}, call);
}

// For objects that do not call __gmon_start__. The loader is done when the call is not its own.
void AddObjectsLoadedBy(ThreadState& thread, const Call& call) {
  NewLinkMaps& loaded = thread.new_link_maps;
  if (HasStarted() && !g_monitor.loader_code.Contains(call.site) &&
      g_monitor.objects.TryAdd(std::span(loaded.maps).first(loaded.count),
                               g_monitor.listener.on_object_loaded)) {
    loaded.count = 0;
  }
}

}  // namespace

void OnLargeRequest(size_t bytes, uintptr_t frame) {
  ThreadState& thread = g_thread;
  if (!IsCounting(thread)) return;
  const InsideTfmon inside(thread);
  CatchUpOnThread(thread, frame);
  if (HasStarted()) g_monitor.listener.on_moment(Moment::kLargeBlock);
  thread.recorder.ShowRequest(bytes);
}

void OnAllocated(void* block, size_t bytes, const Call& call) {
  ThreadState& thread = g_thread;
  if (thread.is_inside_tfmon || !IsRecording()) return;
  if (IsPaused(thread)) {
    thread.recorder.CloseQuickPath();
    return thread.recorder.ShowRequest(0);
  }
  const InsideTfmon inside(thread);
  if (thread.new_link_maps.count != 0) [[unlikely]]
    AddObjectsLoadedBy(thread, call);
  // Before the block is counted: its pages have yet to be touched, and it may be undecided.
  if (!thread.recorder.HasUndecided()) NoteGrowth();
  Count(thread, block, bytes, call);
  thread.recorder.ShowRequest(0);
}

bool OnFreeing(void* block) {
  ThreadState& thread = g_thread;
  if (!IsRecording()) return false;
  if (thread.is_inside_tfmon) return g_recorder.blocks.Take(block).account != 0;
  const InsideTfmon inside(thread);
  EnsureRegistered(thread);
  if (thread.watch.delegate_call != nullptr) [[unlikely]]
    LogFree(thread, block);
  const bool is_put_off = thread.recorder.HasUndecided() && DecideBeforeFree(thread, block);
  RemoveFromMeasures(block);
  if (is_put_off) return true;
  // The RSS is often at its highest now.
  if (g_recorder.blocks.Peek(block).bytes >= kLargeRequestBytes && HasStarted())
    g_monitor.listener.on_moment(Moment::kLargeFree);
  const Block taken = g_recorder.blocks.Take(block);
  if (taken.account == BlockMap::kWatched) {
    g_graphs.OnWatchedFree(thread, block);
  } else if (taken.account != 0) {
    thread.recorder.Remove(g_recorder, block, taken);
  }
  return taken.account != 0;
}

Block TakeForRealloc(void* block) {
  ThreadState& thread = g_thread;
  if (!IsRecording()) return {};
  if ((thread.recorder.HasUndecided() || thread.watch.delegate_call != nullptr ||
       g_measures.AreOn()) &&
      !thread.is_inside_tfmon) {
    const InsideTfmon inside(thread);
    if (thread.recorder.HasUndecided()) DecideBlock(thread);
    if (thread.watch.delegate_call != nullptr) LogFree(thread, block);
    thread.is_moving_measured_block = RemoveFromMeasures(block);
  }
  return g_recorder.blocks.Take(block);
}

void OnReallocated(void* old_address, Block old_block) {
  ThreadState& thread = g_thread;
  if (old_block.account == 0 || old_block.account == BlockMap::kWatched || thread.is_inside_tfmon)
    return;
  const InsideTfmon inside(thread);
  EnsureRegistered(thread);
  thread.recorder.ShowMove(old_block);
  thread.recorder.Remove(g_recorder, old_address, old_block);
}

void OnReallocRefused(void* old_address, Block old_block) {
  ThreadState& thread = g_thread;
  if (old_block.account == 0 || thread.is_inside_tfmon) return;
  const InsideTfmon inside(thread);
  g_recorder.blocks.Reassign(old_address, old_block);
  if (thread.is_moving_measured_block && old_block.account != BlockMap::kWatched)
    AddToMeasures(old_address, old_block);
}

void OnThreadEnd() {
  ThreadState& thread = g_thread;
  if (!IsRecording() || thread.is_inside_tfmon) return;
  const InsideTfmon inside(thread);
  if (thread.recorder.HasUndecided()) DecideBlock(thread);
  AbandonDelegateCall(thread);
  ReleaseScopes(thread);
  g_graphs.EndDying(thread);
  ReleaseStackCache(thread);
  for (WorkerGroup** workers : {&thread.works_for, &thread.own_workers, &thread.unclaimed_workers})
    Release(*workers);
  thread.recorder.GiveUpSlot(g_recorder);
  thread.has_ended = true;
}

}  // namespace tfmon
