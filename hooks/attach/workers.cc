#include "hooks/attach/workers.h"

#include "hooks/attach/thread_watch.h"
#include "hooks/graph/graph_registry.h"
#include "hooks/heap/observer.h"

namespace tfmon {

Membership MembershipOfNewThread(ThreadState& thread, uintptr_t frame, const void* start_routine) {
  CatchUpOnThread(thread, frame);
  // Thread pools such as ruy's and Eigen's start when an op first needs them.
  if (const Scope* scope = Innermost(thread); scope != nullptr && scope->workers != nullptr) {
    WorkerGroup*& workers = *scope->workers;
    if (workers == nullptr) workers = new WorkerGroup{.is_claimed = true};
    MakeCurrent(thread, scope);
    return {workers->Share()};
  }
  if (thread.works_for != nullptr && Load(thread.works_for->is_claimed)) {
    return {thread.works_for->Share(), thread.routine_on_trial};
  }
  const bool is_programs = g_monitor.program_code.Contains(start_routine);
  if (is_programs ? Load(g_recorder.header().route) != Route::kKernels
                  : !IsAttachedCode(start_routine)) {
    return {};
  }
  if (g_watch.unclaimed_workers == nullptr) g_watch.unclaimed_workers = new WorkerGroup;
  return {g_watch.unclaimed_workers->Share(), is_programs ? start_routine : nullptr};
}

}  // namespace tfmon
