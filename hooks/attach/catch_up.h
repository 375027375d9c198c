// Settles what a thread has left open since tfmon last saw it, before anything new is charged.
#pragma once

#include "hooks/attach/block_classifier.h"
#include "hooks/heap/scopes.h"

namespace tfmon {

// A linker keeps the order of its inputs, and a delegate's thread pool is in its own file or a
// later.
inline bool MayBeDelegatesCode(const void* routine, const WorkerGroup& group) {
  constexpr uintptr_t kOneFileBytes = 4096;
  const uintptr_t kernel = Load(group.delegate_code);
  return kernel == 0 || (g_monitor.program_code.Contains(kernel) &&
                         reinterpret_cast<uintptr_t>(routine) + kOneFileBytes >= kernel);
}

// A thread that allocates while no delegate is running is the application's after all.
inline void JudgeWorker(ThreadState& thread) {
  const WorkerGroup* group = thread.works_for;
  if (group != nullptr && Load(group->is_claimed) &&
      Load(g_recorder.storage.owner(Load(group->owner)).kind) == OwnerKind::kDelegate &&
      MayBeDelegatesCode(thread.routine_on_trial, *group)) {
    return;
  }
  thread.routine_on_trial = nullptr;
  Release(thread.works_for);
  if (thread.depth == 0) thread.recorder.SetSteady(g_recorder, false);
}

// The thread must be inside tfmon.
inline void CatchUpOnThread(ThreadState& thread, uintptr_t frame) {
  TFMON_CHECK(thread.is_inside_tfmon);
  EnsureRegistered(thread);
  if (thread.recorder.HasUndecided()) DecideBlock(thread);
  if (frame > thread.stack_limit) [[unlikely]]
    PopScopesAbove(thread, frame);
  if (thread.watch.is_on) [[unlikely]]
    g_monitor.listener.on_watched_call(thread);
  if (thread.routine_on_trial != nullptr) [[unlikely]]
    JudgeWorker(thread);
  // A worker's blocks are part of its leader's invoke.
  const WorkerGroup* group = thread.works_for;
  if (group != nullptr && thread.depth == 0 && Load(group->is_claimed)) [[unlikely]]
    thread.recorder.SetSteady(g_recorder, Load(group->is_steady));
}

}  // namespace tfmon
