#include "hooks/heap/allocations.h"

#include <utility>

#include "hooks/heap/call_stacks.h"
#include "hooks/heap/huge_blocks.h"
#include "hooks/heap/measuring.h"
#include "hooks/heap/observer.h"

namespace tfmon {
namespace {

void CountRefusal(ThreadState& thread, size_t bytes, OwnerId owner) {
  thread.recorder.PublishAnd(g_recorder, [&] {
    Refusal& refusal = g_recorder.header().refusal;
    refusal = {refusal.count + 1, bytes, thread.recorder.thread_id(), owner};
  });
}

// The thread's slot knows the account of a payer that has allocated before.
AccountId HeapAccountOf(ThreadState& thread, const Call& call) {
  if (const AccountId known = thread.recorder.RunningAccount(CallerOf(call))) return known;
  Scope* scope = Innermost(thread);
  const AccountId account =
      g_recorder.catalog.HeapAccount(PayerOf(thread, scope, IsRuntimes(call)));
  if (scope != nullptr) scope->running = RunningOf(thread, scope);
  MakeCurrent(thread, scope);
  return account;
}

// A growing buffer that realloc moves keeps its weight of one, so that its site's level is steady.
bool MovesExactSample(const ThreadState& thread, AccountId heap) {
  const AccountId moving = thread.recorder.moving_account();
  if (moving == 0 || moving == heap) return false;
  const Storage& storage = g_recorder.storage;
  return storage.account(moving).parent == heap &&
         storage.account(moving).sampling == DrawnWithShift(0) &&
         Load(storage.account(heap).site.is_growing) != 0;
}

AccountId AccountOf(ThreadState& thread, size_t bytes, const Call& call, bool is_undecided) {
  const AccountId heap = HeapAccountOf(thread, call);
  std::optional<Sampling> sampling =
      g_recorder.sampler.Draw(thread.recorder.sampling(), g_recorder.storage, heap, bytes);
  if (thread.new_stack_bytes != 0 && g_monitor.loader_code.Contains(call.site)) [[unlikely]]
    return AccountOfThreadStack(heap, std::exchange(thread.new_stack_bytes, 0));
  if (g_monitor.takes_stacks && bytes >= g_monitor.stack_min_bytes)
    return AccountOfCallSite(thread, PayerOf(thread, Innermost(thread), IsRuntimes(call)));
  if (g_recorder.histories.HasSeenGrowth() && sampling != Sampling::kLarge &&
      MovesExactSample(thread, heap))
    sampling = DrawnWithShift(0);
  // What an invoke leaves undecided is nearly always a tensor, which has a name instead.
  if (!sampling || (is_undecided && thread.open_invokes != 0 &&
                    Load(g_recorder.storage.account(heap).site.is_growing) == 0))
    return heap;
  return AccountOfSample(thread, {heap, bytes, call.site}, *sampling);
}

void CountFree(ThreadState& thread, const void* address, Block block) {
  if (g_recorder.histories.HasSeenGrowth() &&
      g_recorder.storage.account(block.account).sampling >= Sampling::kDrawn)
    g_recorder.sampler.OnSampleFreed(block.bytes);
  thread.recorder.Remove(g_recorder, address, block);
}

// The RSS is often at its highest now. The block goes back into the map while that is measured.
[[gnu::noinline]] void BeforeLargeFree(const void* address, Block block) {
  g_recorder.blocks.Reassign(address, block);
  g_monitor.listener.on_moment(Moment::kLargeFree);
  if (block.bytes >= kHugeBytes) ProbeBeforeFree(address);
  g_recorder.blocks.Take(address);
}

// Returns the block's account, or 0 if the request was refused.
AccountId Count(ThreadState& thread, void* address, size_t bytes, const Call& call,
                bool is_undecided) {
  if (address == nullptr) [[unlikely]] {
    CountRefusal(thread, bytes, PayerOf(thread, Innermost(thread), IsRuntimes(call)));
    return 0;
  }
  const Block block{AccountOf(thread, bytes, call, is_undecided), bytes};
  if (bytes >= kHugeBytes && IsSite(g_recorder.storage.account(block.account).kind)) [[unlikely]]
    NoteHugeBlock(address, block);
  thread.may_have_allocated = true;
  AddToMeasures(address, block);
  // A worker ends no invoke, so this is what gets its blocks into the right one.
  if (thread.works_for != nullptr && thread.recorder.HasUnpublished() &&
      !thread.recorder.HasUnpublished(block.account)) {
    thread.recorder.Publish(g_recorder);
  }
  is_undecided ? thread.recorder.AddUndecided(g_recorder, address, block)
               : thread.recorder.Add(g_recorder, address, block);
  return block.account;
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
  if (IsInsideTfmon(thread) || !IsRecording()) return;
  const bool is_paused = g_recorder.IsPaused();
  if (is_paused != thread.recorder.Has(kProcessPaused)) [[unlikely]]
    thread.recorder.Set(kProcessPaused, is_paused);
  const bool is_counted = !thread.recorder.Has(kThreadPaused | kProcessPaused);
  if (!is_counted && bytes < BlockMap::kSmallLimit && !thread.recorder.Has(kBlocksObserved)) return;
  const InsideTfmon inside(thread);
  // The look comes before the block is counted, since its pages have yet to be touched.
  if (is_counted && !thread.recorder.HasUndecided()) NoteGrowth();
  CatchUpOnThread(thread, call.frame);
  const bool is_undecided = g_observer->BeforeBlock(thread, block, bytes, call);
  const AccountId account = is_counted ? Count(thread, block, bytes, call, is_undecided) : 0;
  if (bytes >= kLargeRequestBytes) thread.recorder.ShowRequest(0);
  if (thread.recorder.Has(kBlocksObserved))
    g_observer->AfterBlock(thread, block, {account, bytes}, call);
}

bool AddLargeQuickly(void* block, size_t bytes, const Call& call) {
  ThreadState& thread = g_thread;
  const AccountId heap = thread.recorder.RunningAccount(Caller::kAnyone);
  if (heap == 0 || g_monitor.takes_stacks || g_recorder.IsPaused() ||
      thread.recorder.moving_account() != 0)
    return false;
  const InsideTfmon inside(thread);
  NoteGrowth();
  if (!g_recorder.blocks.PutLargeQuickly(block, {heap, bytes})) return false;
  thread.may_have_allocated = true;
  Block counted{heap, bytes};
  if (const std::optional<Sampling> sampling = g_recorder.sampler.Draw(
          thread.recorder.sampling(), g_recorder.storage, heap, bytes)) [[unlikely]] {
    counted.account = AccountOfSample(thread, {heap, bytes, call.site}, *sampling);
    g_recorder.blocks.Reassign(block, counted);
  }
  thread.recorder.Count(g_recorder, block, counted);
  return true;
}

bool RemoveLargeQuickly(void* block) {
  if (Load(g_monitor.are_large_frees_observed)) return false;
  const Block taken = g_recorder.blocks.TakeLargeQuickly(block, [](Block found) {
    return found.bytes < kLargeRequestBytes && found.account != BlockMap::kWatched;
  });
  if (taken.account == 0) return false;
  ThreadState& thread = g_thread;
  const InsideTfmon inside(thread);
  CountFree(thread, block, taken);
  return true;
}

bool OnFreeing(void* block) {
  ThreadState& thread = g_thread;
  if (!IsRecording()) return false;
  if (IsInsideTfmon(thread)) return g_recorder.blocks.Take(block).account != 0;
  const InsideTfmon inside(thread);
  EnsureRegistered(thread);
  const bool is_put_off = thread.recorder.Has(kHasUndecidedBlock | kFreesObserved) &&
                          g_observer->BeforeFree(thread, block, true);
  RemoveFromMeasures(block);
  if (is_put_off) return true;
  const Block taken = g_recorder.blocks.Take(block);
  if (taken.bytes >= kLargeRequestBytes && HasStarted()) [[unlikely]]
    BeforeLargeFree(block, taken);
  if (taken.account == BlockMap::kWatched) {
    g_observer->OnWatchedFree(thread, block);
  } else if (taken.account != 0) {
    CountFree(thread, block, taken);
    if (taken.bytes >= BlockMap::kSmallLimit && Load(g_monitor.are_large_frees_observed))
      g_observer->BeforeLargeFree(block, taken.bytes);
  }
  return taken.account != 0;
}

Block TakeForRealloc(void* block) {
  ThreadState& thread = g_thread;
  if (!IsRecording()) return {};
  const bool is_observed = thread.recorder.Has(kHasUndecidedBlock | kFreesObserved);
  if ((is_observed || g_measures.AreOn()) && !IsInsideTfmon(thread)) {
    const InsideTfmon inside(thread);
    if (is_observed) g_observer->BeforeFree(thread, block, false);
    thread.is_moving_measured_block = RemoveFromMeasures(block);
  }
  return g_recorder.blocks.Take(block);
}

void OnReallocated(void* old_address, Block old_block) {
  ThreadState& thread = g_thread;
  if (old_block.account == 0 || old_block.account == BlockMap::kWatched || IsInsideTfmon(thread))
    return;
  const InsideTfmon inside(thread);
  EnsureRegistered(thread);
  thread.recorder.ShowMove(old_block);
  CountFree(thread, old_address, old_block);
}

void OnReallocRefused(void* old_address, Block old_block) {
  ThreadState& thread = g_thread;
  if (old_block.account == 0 || IsInsideTfmon(thread)) return;
  const InsideTfmon inside(thread);
  g_recorder.blocks.Reassign(old_address, old_block);
  if (thread.is_moving_measured_block && old_block.account != BlockMap::kWatched)
    AddToMeasures(old_address, old_block);
}

void OnThreadEnd() {
  ThreadState& thread = g_thread;
  if (!IsRecording() || IsInsideTfmon(thread)) return;
  const InsideTfmon inside(thread);
  if (thread.recorder.HasUndecided()) g_observer->CatchUp(thread, 0);
  ReleaseScopes(thread);
  g_observer->OnThreadEnd(thread);
  ReleaseStackCache(thread);
  Release(thread.works_for);
  thread.recorder.GiveUpSlot(g_recorder);
  thread.has_ended = true;
}

}  // namespace tfmon
