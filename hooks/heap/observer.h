// The one interface through which heap tracking shows a thread's blocks to the code that follows a
// runtime. Heap tracking knows nothing else of that code.
#pragma once

#include <cstddef>
#include <cstdint>

#include "hooks/heap/scopes.h"

namespace tfmon {

// Each method is called inside tfmon, with no lock held. This class observes nothing.
//
// The observer sees the blocks that leave the hot path. Those include every block of 4 KiB or more,
// and all of a thread's while it has set kBlocksObserved. It sees them during a pause too.
class HeapObserver {
 public:
  // The thread has an undecided block, or its blocks are observed. The observer decides the block,
  // closes the scopes that lie below `frame`, and then those whose end only it can tell.
  virtual void CatchUp(ThreadState& /*thread*/, uintptr_t /*frame*/) const {}
  // True if the block is to stay undecided, because the observer may claim it.
  virtual bool BeforeBlock(ThreadState& /*thread*/, const void* /*address*/, size_t /*bytes*/,
                           const Call& /*call*/) const {
    return false;
  }
  // The thread's blocks are observed. The block has no account if it was not counted.
  virtual void AfterBlock(ThreadState& /*thread*/, const void* /*address*/, Block /*block*/,
                          const Call& /*call*/) const {}
  // The thread has an undecided block, or its frees are observed. True if the observer has taken
  // the block from the map, and will count its free later.
  virtual bool BeforeFree(ThreadState& /*thread*/, const void* /*address*/,
                          bool /*may_put_off*/) const {
    return false;
  }
  // The observer has marked this block with BlockMap::kWatched, and must count its free.
  virtual void OnWatchedFree(ThreadState& /*thread*/, const void* /*address*/) const {}
  // While Monitor::are_large_frees_observed is set, for each counted block of 4 KiB or more.
  virtual void BeforeLargeFree(const void* /*address*/, size_t /*bytes*/) const {}
  virtual void OnThreadEnd(ThreadState& /*thread*/) const {}
};

inline constexpr HeapObserver kNoObserver;
// The library's start sets this, before there is a second thread.
[[gnu::visibility("hidden")]] inline constinit const HeapObserver* g_observer = &kNoObserver;

void CatchUpOnWorker(ThreadState& thread);

// Settles what a thread has left open since tfmon last saw it, before anything new is charged. The
// thread must be inside tfmon.
inline void CatchUpOnThread(ThreadState& thread, uintptr_t frame) {
  TFMON_CHECK(IsInsideTfmon(thread));
  EnsureRegistered(thread);
  if (thread.recorder.Has(kHasUndecidedBlock | kBlocksObserved)) {
    g_observer->CatchUp(thread, frame);
  } else if (frame > thread.stack_limit) [[unlikely]] {
    PopScopesAbove(thread, frame);
  }
  if (thread.works_for != nullptr) [[unlikely]]
    CatchUpOnWorker(thread);
}

}  // namespace tfmon
