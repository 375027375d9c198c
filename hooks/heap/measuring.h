// Tells the process's measures of its blocks. While one is open no block takes the hot path, so
// each is told to them.
#pragma once

#include "buffer/record/measures.h"
#include "hooks/heap/call_stacks.h"
#include "hooks/process/monitor.h"

namespace tfmon {

// The thread must be inside tfmon for these. A new block gets the line of Python that it is for.
[[gnu::always_inline]] inline void AddToMeasures(const void* key, Block block) {
  if (!g_measures.AreOn()) [[likely]]
    return;
  const uint64_t line = UsersPythonLine(g_thread);
  const Account& account = g_recorder.storage.account(block.account);
  const Lock lock(g_recorder.ledger);
  if (!HasRoomFor(g_measures.BytesToAdd())) return g_measures.Note(&Measure::lost_blocks);
  g_measures.Add(reinterpret_cast<uintptr_t>(key), static_cast<int64_t>(block.bytes),
                 {account.owner, AllocatorOf(account.kind).value_or(Allocator::kHeap), line});
}

inline bool RemoveFromMeasures(const void* key) {
  if (!g_measures.AreOn()) [[likely]]
    return false;
  const Lock lock(g_recorder.ledger);
  return g_measures.Remove(reinterpret_cast<uintptr_t>(key));
}

inline void ReassignInMeasures(const void* key, AccountId to) {
  if (!g_measures.AreOn() || to == 0) [[likely]]
    return;
  const Account& account = g_recorder.storage.account(to);
  const Lock lock(g_recorder.ledger);
  g_measures.Reassign(reinterpret_cast<uintptr_t>(key), account.owner,
                      AllocatorOf(account.kind).value_or(Allocator::kHeap));
}

}  // namespace tfmon
