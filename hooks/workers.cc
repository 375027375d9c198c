#include "hooks/workers.h"

#include "hooks/attach/registry.h"
#include "hooks/charging.h"

namespace tfmon {

Crew* CrewForNewThread(ThreadState& thread, uintptr_t frame, const void* start_routine) {
  CatchUpOnThread(thread, frame);
  // Thread pools such as ruy's and Eigen's start when an op first needs them.
  if (const Scope* scope = Innermost(thread); scope != nullptr && scope->crew != nullptr) {
    Crew*& crew = *scope->crew;
    if (crew == nullptr) crew = new Crew{.is_claimed = true};
    MakeCurrent(thread, scope);
    return crew->Share();
  }
  if (thread.works_for != nullptr && Load(thread.works_for->is_claimed)) {
    return thread.works_for->Share();
  }
  if (!IsAttachedCode(start_routine) || g_monitor.program_code.Contains(start_routine))
    return nullptr;
  if (thread.unclaimed_crew == nullptr) thread.unclaimed_crew = new Crew;
  return thread.unclaimed_crew->Share();
}

}  // namespace tfmon
