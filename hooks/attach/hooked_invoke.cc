#include "hooks/attach/hooked_invoke.h"

#include <optional>
#include <utility>

#include "hooks/attach/thread_watch.h"
#include "hooks/heap/scopes.h"
#include "hooks/stacks/unwinder.h"

namespace tfmon {
namespace {

constexpr int kMostFramesToSearch = 256;
// A walk costs twenty times what counting a block does, so an op that allocates more than this goes
// back to the hot path. The note about the hooks says so.
constexpr uint16_t kChecksForEachOp = 32;

// Gives none if the walk ends below that frame, as it does on a fiber's stack.
std::optional<bool> IsOnStack(const ThreadState& thread, ReturnPoint wanted) {
  Unwinder unwinder(g_monitor.objects, thread.own_stack, false);
  for (int frames = 0; frames < kMostFramesToSearch && unwinder.Step(); ++frames) {
    if (unwinder.stack_pointer() >= wanted.stack_pointer)
      return wanted == ReturnPoint{unwinder.stack_pointer(), unwinder.address()};
  }
  return std::nullopt;
}

}  // namespace

void NoteHookedInvoke(ThreadState& thread) {
  HookedInvoke& invoke = g_watch.hooked_invoke = {.depth = thread.depth};
  Unwinder unwinder(g_monitor.objects, thread.own_stack, true);
  while (g_monitor.own_code.Contains(unwinder.address())) {
    if (!unwinder.Step()) return;
  }
  for (ReturnPoint& candidate : invoke.candidates) {
    if (!unwinder.Step()) return;
    candidate = {unwinder.stack_pointer(), unwinder.address()};
  }
}

void ConfirmHookedInvoke(ThreadState& thread) {
  HookedInvoke& invoke = g_watch.hooked_invoke;
  for (const ReturnPoint candidate : std::exchange(invoke.candidates, {})) {
    if (invoke.end.address == 0 && candidate.address != 0 && IsOnStack(thread, candidate) == true)
      invoke.end = candidate;
  }
  if (invoke.end.address == 0) return;
  invoke.checks_left = kChecksForEachOp;
  thread.recorder.Set(kBlocksObserved);
}

bool CloseHookedInvokeIfOver(ThreadState& thread) {
  HookedInvoke& invoke = g_watch.hooked_invoke;
  if (invoke.checks_left == 0) return false;
  --invoke.checks_left;
  const bool is_open =
      thread.depth >= invoke.depth && thread.scopes[invoke.depth - 1].kind == ScopeKind::kHookGraph;
  if (is_open && IsOnStack(thread, invoke.end) != false) return false;
  if (is_open) PopScopesTo(thread, invoke.depth - 1);
  invoke = {};
  return is_open;
}

}  // namespace tfmon
