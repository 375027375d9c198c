#include "shim/alloc/allocation_calls.h"

#include <utility>

#include "hooks/attach/thread_watch.h"
#include "hooks/heap/scopes.h"
#include "hooks/tflite/subgraph_search.h"
#include "shim/alloc/link_maps.h"

namespace tfmon {
namespace {

// One in 256 of a thread's frees of blocks with a byte cell shows where the heap is busy.
[[gnu::tls_model("initial-exec")]] constinit thread_local uint8_t g_byte_cell_frees = 0;

// Gives the block a byte cell if it can have one, and if `add` counts it. Its quick cell is 0.
template <class Add>
[[gnu::always_inline]] inline Tallied AddInByteCell(const void* block, size_t bytes, Add add) {
  const ByteCell byte_cell = g_recorder.blocks.QuickByteCell(block);
  if (g_thread.recorder.running().tags[0] != TagOf(kApplicationAccount) || !byte_cell.IsEmpty())
      [[unlikely]]
    return Tallied::kNo;
  uint32_t unkept = 0;
  const Tallied tallied = add(unkept);
  if (tallied != Tallied::kNo) [[likely]]
    byte_cell.Put(bytes);
  return tallied;
}

// The block's cell is empty or 0.
[[gnu::always_inline]] inline Tallied TallyUnsampled(void* address, Block block, uint32_t& cell,
                                                     const Call& call) {
  ThreadState& thread = g_thread;
  const auto add = [&](uint32_t& value) {
    return thread.recorder.AddSmall(g_recorder, value, block);
  };
  const bool is_plain = !MayBeTensorOrArena(thread, block.bytes, call);
  if (cell == 0) {
    return is_plain && block.account == kApplicationAccount && g_recorder.blocks.HasByteCells()
               ? AddInByteCell(address, block.bytes, add)
               : Tallied::kNo;
  }
  if (is_plain) return add(cell);
  // The op's end must look at the block, which that of a deferred call would not.
  OpenDeferredScope(thread);
  NoteUndecided(thread, call);
  thread.recorder.AddUndecided(cell, address, block);
  return Tallied::kYes;
}

// An entry that is up to date, or a draw, is often all that the hot path lacked.
[[gnu::always_inline]] inline Tallied TallySmall(void* block, size_t bytes, const Call& call) {
  ThreadState& thread = g_thread;
  if (!thread.recorder.IsQuick(g_recorder, bytes) || call.frame > thread.stack_limit)
    return Tallied::kNo;
  uint32_t* cell = g_recorder.blocks.QuickCell(block);
  if (cell == nullptr || *cell > CellPage::kEmpty || g_recorder.IsPaused()) return Tallied::kNo;
  const AccountId account = thread.recorder.RunningAccount(CallerOf(call));
  if (account == 0) return Tallied::kNo;
  ThreadSampling& sampling = thread.recorder.sampling();
  const std::optional<Sampling> drawn =
      g_recorder.sampler.Draw(sampling, g_recorder.storage, account, bytes);
  const Tallied tallied =
      drawn ? Tallied::kNo : TallyUnsampled(block, {account, bytes}, *cell, call);
  if (tallied == Tallied::kNo) sampling.PutBack(drawn);
  return tallied;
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

// A Subgraph's constructor shows by the sizes of its first two large blocks.
[[gnu::noinline]] void* CountLarge(void* block, size_t bytes, uintptr_t frame, const void* site,
                                   Origin origin) {
  const bool is_plain = origin == Origin::kAnyone && bytes < kLargeRequestBytes &&
                        frame <= g_thread.stack_limit && block != nullptr &&
                        g_watch.tensor_reserve == nullptr && !MayBeTensorReserve(bytes) &&
                        g_recorder.blocks.QuickCell(block) != nullptr;
  return is_plain && AddLargeQuickly(block, bytes, {frame, site, origin})
             ? block
             : CountInFull(block, bytes, frame, site, origin);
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
  if (cell != nullptr && !g_thread.recorder.Has(kAnyReason) && RemoveLargeQuickly(block))
    return g_real.free(block);
  if (g_recorder.blocks.IsAbsent(block, cell) || !OnFreeing(block))
    AddReplaced(ReplacedBytesOf(block));
  g_real.free(block);
}

[[gnu::noinline]] void* NoteApplicationsRise(size_t bytes, void* block) {
  const uint32_t value = CellValueOf({kApplicationAccount, bytes});
  return NoteRiseAndReturn(&value, block);
}

// Frees a block that has a byte cell, if `remove` counts it.
template <class Remove, class Otherwise>
[[gnu::always_inline]] inline void FreeInByteCell(void* block, Remove remove, Otherwise otherwise) {
  const ByteCell byte_cell = g_recorder.blocks.QuickByteCell(block);
  if (byte_cell.IsEmpty()) [[unlikely]]
    return otherwise();
  uint32_t unkept = TagOf(kApplicationAccount) | byte_cell.Size() % BlockMap::kSmallLimit;
  const Tallied tallied = remove(unkept);
  if (tallied == Tallied::kNo) [[unlikely]]
    return otherwise();
  byte_cell.Clear();
  tallied == Tallied::kYes ? g_real.free(block) : FlushAndFree(block);
}

[[gnu::noinline]] void FreeSlowlyBesideCell(void* block, const uint32_t* cell) {
  FreeInByteCell(
      block, [](uint32_t& value) { return g_thread.recorder.RemoveSmall(g_recorder, value); },
      [&] { FreeInFull(block, cell); });
}

[[gnu::noinline]] void WidenAndFree(void* block, uint32_t* cell) {
  if (g_recorder.blocks.MayWiden() && !g_recorder.blocks.QuickByteCell(block).IsEmpty() &&
      !IsInsideTfmon(g_thread)) {
    const InsideTfmon inside(g_thread, InsideTfmon::kLeavesScopes);
    g_recorder.blocks.Widen(block);
  }
  FreeSlowlyBesideCell(block, cell);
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
  if (g_thread.recorder.Has(kAnyReason)) return CountInFull(block, bytes, frame, site, origin);
  return (bytes >= BlockMap::kSmallLimit ? CountLarge : CountSmall)(block, bytes, frame, site,
                                                                    origin);
}

[[gnu::noinline]] void* CountDeclined(size_t bytes, void* block, Origin origin) {
  return CountSlowly(block, bytes, 0, nullptr, origin);
}

[[gnu::noinline]] void* CountBesideCell(size_t bytes, void* block) {
  const Tallied tallied = AddInByteCell(block, bytes, [&](uint32_t& value) {
    return g_thread.recorder.AddQuickly(value, bytes, Caller::kAnyone,
                                        LoadInPlace(g_recorder.header().is_paused));
  });
  if (tallied == Tallied::kYes) [[likely]]
    return block;
  return tallied == Tallied::kNo ? CountDeclined(bytes, block, Origin::kAnyone)
                                 : NoteApplicationsRise(bytes, block);
}

[[gnu::noinline]] void* NoteRiseAndReturn(const uint32_t* cell, void* block) {
  return g_thread.recorder.NoteRise(*cell) == Tallied::kYes ? block : FlushAndReturn(block);
}

[[gnu::noinline]] void FlushAndFree(void* block) { g_real.free(FlushAndReturn(block)); }

[[gnu::noinline]] void FreeSlowly(void* block, uint32_t* cell) {
  const Tallied tallied = cell != nullptr && *cell > CellPage::kEmpty
                              ? g_thread.recorder.RemoveSmall(g_recorder, *cell)
                              : Tallied::kNo;
  if (tallied == Tallied::kYes) return g_real.free(block);
  tallied == Tallied::kNo ? FreeInFull(block, cell) : FlushAndFree(block);
}

[[gnu::noinline]] void FreeBesideCell(void* block, uint32_t* cell) {
  if (++g_byte_cell_frees == 0) [[unlikely]]
    return WidenAndFree(block, cell);
  FreeInByteCell(
      block, [](uint32_t& value) { return g_thread.recorder.RemoveQuickly(value); },
      [&] { FreeSlowlyBesideCell(block, cell); });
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
