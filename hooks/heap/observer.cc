#include "hooks/heap/observer.h"

namespace tfmon {
namespace {

// A linker keeps the order of its inputs, and a delegate's thread pool is in its own file or a
// later one.
bool MayBeDelegatesCode(const void* routine, const WorkerGroup& group) {
  constexpr uintptr_t kOneFileBytes = 4096;
  const uintptr_t kernel = Load(group.delegate_code);
  return kernel == 0 || (g_monitor.program_code.Contains(kernel) &&
                         reinterpret_cast<uintptr_t>(routine) + kOneFileBytes >= kernel);
}

// A thread that allocates while no delegate is running is the application's after all.
bool FailsTrial(const void* routine, const WorkerGroup& group) {
  return !Load(group.is_claimed) ||
         Load(g_recorder.storage.owner(Load(group.owner)).kind) != OwnerKind::kDelegate ||
         !MayBeDelegatesCode(routine, group);
}

}  // namespace

void CatchUpOnWorker(ThreadState& thread) {
  const WorkerGroup& group = *thread.works_for;
  if (thread.routine_on_trial != nullptr && FailsTrial(thread.routine_on_trial, group)) {
    thread.routine_on_trial = nullptr;
    Release(thread.works_for);
    if (thread.depth == 0) thread.recorder.SetSteady(g_recorder, false);
  } else if (thread.depth == 0 && Load(group.is_claimed)) {
    // A worker's blocks are part of its leader's invoke.
    thread.recorder.SetSteady(g_recorder, Load(group.is_steady));
  }
}

}  // namespace tfmon
