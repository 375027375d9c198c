#include "shim/alloc/allocation_calls.h"

#include <utility>

#include "hooks/heap/scopes.h"
#include "shim/alloc/link_maps.h"

namespace tfmon {
namespace {

// One in this many of a thread's frees of blocks with a byte cell shows where the heap is busy.
constexpr uint32_t kFreesForAWidening = 256;
[[gnu::tls_model("initial-exec")]] constinit thread_local uint32_t g_byte_cell_frees = 0;

// The block's quick cell is 0.
[[gnu::always_inline]] inline bool HasEmptyByteCell(const void* block) {
  return g_recorder.blocks.HasByteCells() && g_recorder.blocks.QuickByteCell(block).IsEmpty();
}

[[gnu::noinline]] void WidenAndFree(void* block, uint32_t* cell) {
  if (g_recorder.blocks.MayWiden() && !IsInsideTfmon(g_thread)) {
    const InsideTfmon inside(g_thread, InsideTfmon::kLeavesScopes);
    g_recorder.blocks.Widen(block);
  }
  FreeSlowly(block, cell);
}

// An entry that is up to date is often all that the hot path lacked.
[[gnu::always_inline]] inline Tallied TallySmall(void* block, size_t bytes, const Call& call) {
  ThreadState& thread = g_thread;
  if (!thread.recorder.IsQuick(g_recorder, bytes) || call.frame > thread.stack_limit)
    return Tallied::kNo;
  uint32_t* cell = g_recorder.blocks.QuickCell(block);
  if (cell == nullptr || *cell > CellPage::kEmpty || g_recorder.IsPaused()) return Tallied::kNo;
  const AccountId account = thread.recorder.RunningAccount(CallerOf(call));
  if (account == 0 || g_recorder.histories.growth_sampler.WantsSmallBlocks(account))
    return Tallied::kNo;
  const bool is_plain = !MayBeTensorOrArena(thread, bytes, call);
  if (*cell == 0) {
    if (!is_plain || account != kApplicationAccount || !HasEmptyByteCell(block))
      return Tallied::kNo;
    uint32_t unkept = 0;
    const Tallied tallied = thread.recorder.AddSmall(g_recorder, unkept, {account, bytes});
    if (tallied != Tallied::kNo) g_recorder.blocks.QuickByteCell(block).Put(bytes);
    return tallied;
  }
  if (is_plain) return thread.recorder.AddSmall(g_recorder, *cell, {account, bytes});
  // The op's end must look at the block, which that of a deferred call would not.
  OpenDeferredScope(thread);
  NoteUndecided(thread, call);
  thread.recorder.AddUndecided(*cell, block, {account, bytes});
  return Tallied::kYes;
}

[[gnu::noinline]] void* FlushAndReturn(void* block) {
  ThreadState& thread = g_thread;
  const InsideTfmon inside(thread, InsideTfmon::kLeavesScopes);
  thread.recorder.Flush(g_recorder);
  NoteGrowth();
  return block;
}

// The free of the block that a realloc has moved. ShowMove must end it.
void CountMove(void* old_address, Block old_block) {
  ThreadRecorder& recorder = g_thread.recorder;
  Tallied tallied = Tallied::kNo;
  if (old_block.bytes < BlockMap::kSmallLimit && old_block.account != 0 &&
      old_block.account != BlockMap::kWatched && !recorder.Has(kAnyReason) &&
      !g_recorder.blocks.IsFrozen()) {
    recorder.ShowMove(old_block);
    uint32_t cell = CellValueOf(old_block);
    tallied = recorder.RemoveQuickly(cell);
  }
  if (tallied == Tallied::kNo) OnReallocated(old_address, old_block);
  if (tallied == Tallied::kOverAllowance) FlushAndReturn(nullptr);
}

[[gnu::noinline]] void* CountInFull(void* block, size_t bytes, uintptr_t frame, const void* site,
                                    Origin origin) {
  ThreadState& thread = g_thread;
  if (thread.recorder.Has(kCallMarked | kLoadingObjects)) [[unlikely]] {
    if (thread.recorder.Has(kCallMarked) && !IsInsideTfmon(thread)) {
      thread.recorder.Clear(kCallMarked);
      return CountSlowly(block, bytes, frame, g_marked_call.site, g_marked_call.origin);
    }
    if (thread.recorder.Has(kLoadingObjects)) ReadLinkMapsIfLoaded(thread, site);
  }
  OnAllocated(block, bytes, {frame, site, origin});
  return block;
}

[[gnu::noinline]] void* CountSmall(void* block, size_t bytes, uintptr_t frame, const void* site,
                                   Origin origin) {
  const Tallied tallied = TallySmall(block, bytes, {frame, site, origin});
  if (tallied == Tallied::kNo) return CountInFull(block, bytes, frame, site, origin);
  return tallied == Tallied::kYes ? block : FlushAndReturn(block);
}

// The most that an uncounted block held, if its end may be taken for another's growth.
uint64_t ReplacedBytesOf(void* block) {
  if (!MayBeReplacing(g_thread) || std::exchange(g_thread.is_free_announced, false)) return 0;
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

[[gnu::noinline]] void* MallocSlowly(size_t bytes, uintptr_t frame, const void* site,
                                     Origin origin) {
  if (bytes >= kLargeRequestBytes) [[unlikely]]
    OnLargeRequest(bytes, frame);
  return CountSlowly(g_real.malloc(bytes), bytes, frame, site, origin);
}

[[gnu::noinline]] void* CountSlowly(void* block, size_t bytes, uintptr_t frame, const void* site,
                                    Origin origin) {
  return (g_thread.recorder.Has(kAnyReason) || bytes >= BlockMap::kSmallLimit
              ? CountInFull
              : CountSmall)(block, bytes, frame, site, origin);
}

// This is the hot path of a block with a byte cell.
[[gnu::noinline]] void* CountDeclined(size_t bytes, void* block, Origin origin) {
  ThreadRecorder& recorder = g_thread.recorder;
  const uint32_t* cell = g_recorder.blocks.QuickCell(block);
  if (cell != nullptr && *cell == 0 && origin == Origin::kAnyone &&
      recorder.running().tags[0] == TagOf(kApplicationAccount) && HasEmptyByteCell(block)) {
    const ByteCell byte_cell = g_recorder.blocks.QuickByteCell(block);
    uint32_t unkept = 0;
    Tallied tallied =
        recorder.AddQuickly(unkept, bytes, Caller::kAnyone, Load(g_recorder.header().is_paused));
    if (tallied != Tallied::kNo) {
      byte_cell.Put(bytes);
      if (tallied == Tallied::kRose) tallied = recorder.NoteRise(unkept);
      return tallied == Tallied::kYes ? block : FlushAndReturn(block);
    }
  }
  return CountSlowly(block, bytes, 0, nullptr, origin);
}

[[gnu::noinline]] void* NoteRiseAndReturn(const uint32_t* cell, void* block) {
  return g_thread.recorder.NoteRise(*cell) == Tallied::kYes ? block : FlushAndReturn(block);
}

[[gnu::noinline]] void FlushAndFree(void* block) { g_real.free(FlushAndReturn(block)); }

[[gnu::noinline]] void FreeSlowly(void* block, uint32_t* cell) {
  ThreadRecorder& recorder = g_thread.recorder;
  Tallied tallied = Tallied::kNo;
  if (cell != nullptr && *cell > CellPage::kEmpty) {
    tallied = recorder.RemoveSmall(g_recorder, *cell);
  } else if (cell != nullptr && g_recorder.blocks.HasByteCells()) {
    const ByteCell byte_cell = g_recorder.blocks.QuickByteCell(block);
    uint32_t unkept = CellValueOf(byte_cell.Peek());
    tallied = recorder.RemoveSmall(g_recorder, unkept);
    if (tallied != Tallied::kNo) byte_cell.Clear();
  }
  if (tallied == Tallied::kYes) return g_real.free(block);
  tallied == Tallied::kNo ? FreeInFull(block, cell) : FlushAndFree(block);
}

// This is the hot path of a block with a byte cell.
[[gnu::noinline]] void FreeBesideCell(void* block, uint32_t* cell) {
  const ByteCell byte_cell = g_recorder.blocks.QuickByteCell(block);
  uint32_t unkept = CellValueOf(byte_cell.Peek());
  if (unkept == 0) return FreeInFull(block, cell);
  if (++g_byte_cell_frees % kFreesForAWidening == 0) [[unlikely]]
    return WidenAndFree(block, cell);
  const Tallied tallied = g_thread.recorder.RemoveQuickly(unkept);
  if (tallied == Tallied::kNo) [[unlikely]]
    return FreeSlowly(block, cell);
  byte_cell.Clear();
  tallied == Tallied::kYes ? g_real.free(block) : FlushAndFree(block);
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
    CountMove(block, old_block);
    AddReplaced(replaced);
  }
  if (moved != nullptr || bytes != 0) Count(moved, bytes, call);
  g_thread.recorder.ShowMove({});
  return moved;
}

}  // namespace tfmon
