// Tells a runtime's worker threads from the application's, by where they are started.
#pragma once

#include "hooks/core/crew.h"
#include "hooks/core/thread_state.h"

namespace tfmon {

// The crew that a thread started now would join, with a reference for it; null for the
// application's. The calling thread must be busy.
Crew* CrewForNewThread(ThreadState& thread, uintptr_t frame, const void* start_routine);

}  // namespace tfmon
