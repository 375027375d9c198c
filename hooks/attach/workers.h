// Tells a runtime's worker threads from the application's, by where they are started.
//
// Where a delegate is linked into the program, a thread's code does not tell whose it is. One that
// is started just before the delegate is applied is then a worker on trial, for as long as it
// allocates only while that delegate runs.
#pragma once

#include "hooks/heap/thread_state.h"
#include "hooks/heap/worker_group.h"

namespace tfmon {

struct Membership {
  WorkerGroup* workers = nullptr;  // With a reference for the thread. Null for the application's.
  const void* routine_on_trial = nullptr;
};

// For a thread that is started now. The calling thread must be inside tfmon.
Membership MembershipOfNewThread(ThreadState& thread, uintptr_t frame, const void* start_routine);

}  // namespace tfmon
