// The process's measures. While one is open no block takes the hot path, so each is told to them.
#pragma once

#include "buffer/record/measures.h"
#include "hooks/process/monitor.h"

namespace tfmon {

[[gnu::visibility("hidden")]] inline constinit Measures g_measures;

// The thread must be inside tfmon for these.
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
