// Writes readings into a history's windows. A reader finds it whole wherever the writer is stopped.
#pragma once

#include <cstdint>

#include "buffer/format/history.h"

namespace tfmon {

struct Reading {
  int64_t bytes = 0;
  uint32_t blocks = 0;
};

// An account's level, given what the threads have yet to publish. Stacks count at their own size.
inline Reading ReadingOf(const Account& account, Reading pending) {
  const Counters& counters = account.counters;
  const auto blocks = static_cast<uint32_t>(counters.allocations - counters.frees + pending.blocks);
  if (account.kind != AccountKind::kThreadStacks)
    return {counters.live_bytes + pending.bytes, blocks};
  return {static_cast<int64_t>(blocks * static_cast<uint64_t>(account.largest_block)), blocks};
}

// Forgets every window, and begins again at position 0.
void Restart(History& history, Reading first);
// Positions may not fall. Windows that it skips get the latest level.
void AddReading(History& history, uint64_t position, Reading reading);

}  // namespace tfmon
