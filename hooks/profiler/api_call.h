// What each call of tfmon.h does first.
#pragma once

#include "hooks/graph/graph_registry.h"
#include "hooks/heap/observer.h"

#define TFMON_BUILDING_LIBRARY
#include "hooks/include/tfmon.h"

namespace tfmon {

// Gives what work(thread) gives, or 0 if tfmon is not recording.
template <class Work>
[[gnu::always_inline]] inline int HandleApiCall(Work work) {
  ThreadState& thread = g_thread;
  if (!HasStarted() || IsInsideTfmon(thread)) return 0;
  const InsideTfmon inside(thread);
  NoteActivity();
  CatchUpOnThread(thread, TFMON_FRAME());
  g_graphs.EndDying(thread);
  return work(thread);
}

}  // namespace tfmon
