// Gives a new block to the open measures, with the line of Python that it is for.
#pragma once

#include "hooks/heap/call_stacks.h"
#include "hooks/heap/measuring.h"

namespace tfmon {

// The thread must be inside tfmon.
inline void AddToMeasures(const void* key, Block block) {
  if (!g_measures.AreOn()) [[likely]]
    return;
  const uint64_t line = UsersPythonLine(g_thread);
  const Account& account = g_recorder.storage.account(block.account);
  const Lock lock(g_recorder.ledger);
  if (!HasRoomFor(g_measures.BytesToAdd())) return g_measures.Note(&Measure::lost_blocks);
  g_measures.Add(reinterpret_cast<uintptr_t>(key), static_cast<int64_t>(block.bytes),
                 {account.owner, AllocatorOf(account.kind).value_or(Allocator::kHeap), line});
}

}  // namespace tfmon
