// The library's side of tfmon.h.
#include <algorithm>
#include <cstring>

#include "hooks/heap/measuring.h"
#include "hooks/profiler/api_call.h"
#include "hooks/profiler/hook_scopes.h"

namespace tfmon {
namespace {

int SetPaused(int is_paused) {
  return HandleApiCall([&](ThreadState& /*thread*/) {
    const bool was_paused = g_recorder.IsPaused();
    SetProcessPaused(g_recorder.header(), is_paused != 0);
    if (is_paused != 0 && g_measures.AreOn()) {
      const Lock lock(g_recorder.ledger);
      g_measures.Note(&Measure::was_paused);
    }
    return was_paused ? 1 : 0;
  });
}

void BeginScope(const char* name) {
  HandleApiCall([&](ThreadState& thread) {
    EndHookPrepare(thread);
    Catalog& catalog = g_recorder.catalog;
    const OwnerId owner = catalog.FindOwner(
        {.kind = OwnerKind::kScope, .name = catalog.InternName(name != nullptr ? name : "")});
    const Scope* outer = Innermost(thread);
    // It may be ended from any height of the stack, but not after the op that it is in.
    if (!PushScope(thread,
                   {.owner = &g_recorder.storage.owner(owner),
                    .id = owner,
                    .kind = ScopeKind::kNamed,
                    .stack_limit = thread.stack_limit,
                    .workers = outer != nullptr ? outer->workers : nullptr},
                   true)) {
      ++thread.unrecorded_scopes;
    }
    return 0;
  });
}

void EndScope() {
  HandleApiCall([](ThreadState& thread) {
    if (thread.unrecorded_scopes != 0) return static_cast<int>(--thread.unrecorded_scopes);
    for (uint16_t depth = thread.depth; depth-- > 0;) {
      const ScopeKind kind = thread.scopes[depth].kind;
      if (kind == ScopeKind::kNamed) PopScopesTo(thread, depth);
      if (kind == ScopeKind::kNamed || kind == ScopeKind::kKernel) break;
    }
    return 0;
  });
}

int Dump() {
  return HandleApiCall(
      [](ThreadState& /*thread*/) { return g_monitor.listener.on_dump() ? 1 : 0; });
}

tfmon_figures SumUp(const Storage& storage) {
  const Totals& totals = storage.header->totals;
  std::array<Level, kAllocatorCount> levels = totals.by_allocator;
  tfmon_figures figures{};
  for (AccountId id = 1; id < storage.Count(Table::kAccounts); ++id) {
    const Account& account = storage.account(id);
    if (account.parent != 0 || !AllocatorOf(account.kind)) continue;
    figures.allocations += static_cast<int64_t>(account.counters.allocations);
    figures.frees += static_cast<int64_t>(account.counters.frees);
    figures.allocated_bytes += static_cast<int64_t>(account.counters.allocated_bytes);
  }
  for (uint64_t index = 0; index < storage.Count(Table::kThreads); ++index) {
    const ThreadSlot& slot = storage.At<Table::kThreads>(index);
    slot.ForEachUsedPlace([&](uint32_t place) {
      const PendingCounts& pending = EntriesOf(storage, slot)[place];
      const uint64_t allocated = Load(pending.allocated);
      const uint64_t freed = Load(pending.freed);
      figures.allocations += static_cast<int64_t>(Tally::Blocks(allocated));
      figures.allocated_bytes += Tally::Bytes(allocated);
      figures.frees += static_cast<int64_t>(Tally::Blocks(freed));
      levels[pending.allocator()].live_bytes += Tally::Bytes(allocated) - Tally::Bytes(freed);
    });
  }
  figures.heap_live_bytes = levels[static_cast<size_t>(Allocator::kHeap)].live_bytes;
  figures.arena_live_bytes = levels[static_cast<size_t>(Allocator::kArena)].live_bytes;
  figures.dynamic_live_bytes = levels[static_cast<size_t>(Allocator::kDynamic)].live_bytes;
  figures.live_bytes =
      figures.heap_live_bytes + figures.arena_live_bytes + figures.dynamic_live_bytes;
  figures.peak_bytes = std::max(totals.all.peak_bytes, figures.live_bytes);
  return figures;
}

void ReadFigures(tfmon_figures* result, size_t size) {
  tfmon_figures figures{};
  HandleApiCall([&](ThreadState& thread) {
    thread.recorder.PublishAnd(g_recorder, [&] { figures = SumUp(g_recorder.storage); });
    return 0;
  });
  if (result != nullptr) std::memcpy(result, &figures, std::min(size, sizeof figures));
}

}  // namespace
}  // namespace tfmon

extern "C" TFMON_EXPORT const tfmon_api tfmon_api_v1 = {
    tfmon::SetPaused, tfmon::BeginScope, tfmon::EndScope, tfmon::Dump, tfmon::ReadFigures};
