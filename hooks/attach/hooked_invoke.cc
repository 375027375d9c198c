#include "hooks/attach/hooked_invoke.h"

#include <bit>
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

// The chain's places must lie on the thread's own stack, above the caller's frame.
[[gnu::no_sanitize_address]] uint64_t HashOfReturns(const CallChain& chain) {
  const auto* words = reinterpret_cast<const volatile uintptr_t*>(chain.frame);
  uint64_t hash = 0;
  for (size_t index = 0; index < chain.count; ++index)
    hash = std::rotl((hash ^ words[chain.words_above_frame[index]]) * 0x9E3779B97F4A7C15, 29);
  return hash;
}

// The same return addresses in the same places would give the same walk.
bool IsRepeated(const ThreadState& thread, const CallChain& chain, uintptr_t frame) {
  return frame == chain.frame && thread.own_stack.Contains(frame) &&
         HashOfReturns(chain) == chain.hash;
}

// Gives none if the walk ends below the wanted frame, as it does on a fiber's stack. If it gets
// there, the way from `frame` is kept in `known`.
std::optional<bool> IsOnStack(const ThreadState& thread, ReturnPoint wanted, uintptr_t frame,
                              CallChain& known) {
  Unwinder unwinder(g_monitor.objects, thread.own_stack, false);
  CallChain chain{.frame = thread.own_stack.Contains(frame) ? frame : 0};
  for (int frames = 0; frames < kMostFramesToSearch && unwinder.Step(); ++frames) {
    const auto words =
        static_cast<intptr_t>(unwinder.return_slot() - frame) / intptr_t{sizeof frame};
    if (chain.frame != 0 && unwinder.stack_pointer() >= frame) {
      if (chain.count == chain.words_above_frame.size() || !std::in_range<int16_t>(words) ||
          !thread.own_stack.Contains(unwinder.return_slot())) {
        chain.frame = 0;
      } else {
        chain.words_above_frame[chain.count++] = static_cast<int16_t>(words);
      }
    }
    if (unwinder.stack_pointer() < wanted.stack_pointer) continue;
    if (wanted != ReturnPoint{unwinder.stack_pointer(), unwinder.address()}) return false;
    if (chain.frame != 0) {
      chain.hash = HashOfReturns(chain);
      known = chain;
    }
    return true;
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
    if (invoke.end.address == 0 && candidate.address != 0 &&
        IsOnStack(thread, candidate, 0, invoke.known_inside) == true)
      invoke.end = candidate;
  }
  if (invoke.end.address == 0) return;
  invoke.checks_left = kChecksForEachOp;
  thread.recorder.Set(kBlocksObserved);
}

bool CloseHookedInvokeIfOver(ThreadState& thread, uintptr_t frame) {
  HookedInvoke& invoke = g_watch.hooked_invoke;
  if (invoke.checks_left == 0) return false;
  --invoke.checks_left;
  const bool is_open =
      thread.depth >= invoke.depth && thread.scopes[invoke.depth - 1].kind == ScopeKind::kHookGraph;
  if (is_open && (IsRepeated(thread, invoke.known_inside, frame) ||
                  IsOnStack(thread, invoke.end, frame, invoke.known_inside) != false))
    return false;
  if (is_open) PopScopesTo(thread, invoke.depth - 1);
  invoke = {};
  return is_open;
}

}  // namespace tfmon
