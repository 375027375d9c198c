// Each thread's stack of open ops, subgraphs and named scopes. The innermost is charged.
//
// An error, a cancel or an exception can skip a scope's end. So each scope remembers how high the
// call stack may be while its code runs, and is closed when the thread is seen above that.
#pragma once

#include <cstdint>

#include "hooks/heap/thread_state.h"
#include "hooks/heap/worker_group.h"

namespace tfmon {

enum class ScopeKind : uint8_t {
  kKernel,
  kHookOp,
  kHookPrepare,
  kGraph,
  kHookGraph,
  kNamed,
  kNodeInit,
  kDelegatePrepare,
};

struct Scope {
  OwnerRecord* owner;
  OwnerId id;
  ScopeKind kind;
  // A cancel between two ops leaves an invoke's scope open, while the application goes on below it.
  // Where this is set, only the runtime's own calls are charged to the runtime.
  bool tells_callers_apart;
  uintptr_t stack_limit;
  WorkerGroup** workers;  // Where the workers for this scope are kept, or null.
  // These two mean something only to the code that has opened the scope.
  void* subject;
  const void* detail;
  EventBuffer::Handle span;
  bool* is_uncounted;  // For an invoke: its interpreter's flag, or null.
  uint32_t serial;     // For an invoke: its number among the thread's.
  Running running;

  // No call marks its end, so the thread looks at each allocation whether it is over.
  bool IsPolled() const {
    return kind == ScopeKind::kNodeInit || kind == ScopeKind::kDelegatePrepare;
  }
  bool IsInvoke() const { return kind == ScopeKind::kGraph || kind == ScopeKind::kHookGraph; }
  // Between its ops, a subgraph's allocations are the runtime's.
  OwnerId ChargedOwner() const { return IsInvoke() ? kRuntimeOwner : id; }
};

inline constexpr uint16_t kMaxScopeDepth = 128;

inline Scope* Innermost(const ThreadState& thread) { return thread.innermost; }

// Who pays for a call, going by the height of its frame. It opens and closes no scope, so a signal
// handler may ask.
OwnerId PayerAt(const ThreadState& thread, const Call& call);

void AllocateScopes(ThreadState& thread);
void BeginSpan(ThreadState& thread, Scope& scope);
void EndSpan(ThreadState& thread, const Scope& scope);
// Where ops yield, one invoke can have several scopes: only the one that clears the flag counts.
void CountInvoke(ThreadState& thread, ModelId model, bool* is_uncounted);

inline bool DoOpsYield() { return g_recorder.storage.HasNoted(Limitation::kOpsYield); }

// Timing costs more than a tiny op does. An owner whose last timed call was brief therefore gets
// spans for its first calls and then for one call in 256, unless every block is to get an event
// too.
inline constexpr uint64_t kCallsForASpan = 256;
inline bool WantsSpanForEachCall(const OwnerRecord& owner, uint64_t calls) {
  return (Load(owner.is_brief) == 0 || calls <= 32) && g_recorder.events.IsEnabled();
}
inline bool WantsSpan(const OwnerRecord& owner, uint64_t calls) {
  return calls % kCallsForASpan == 0 ? g_recorder.events.IsEnabled()
                                     : WantsSpanForEachCall(owner, calls);
}

// The one place that decides who is charged for a block or a mapping. `scope` is the innermost that
// is still running, or null. It takes no lock and changes nothing.
[[gnu::always_inline]] inline OwnerId PayerOf(const ThreadState& thread, const Scope* scope,
                                              bool is_runtimes_call) {
  if (scope != nullptr) {
    if (!scope->IsInvoke()) return scope->id;
    return is_runtimes_call || !scope->tells_callers_apart ? kRuntimeOwner : kApplicationOwner;
  }
  if (const WorkerGroup* group = thread.works_for; group != nullptr && Load(group->is_claimed))
    return Load(group->owner);
  return is_runtimes_call ? kRuntimeOwner : kApplicationOwner;
}

// The answers of PayerOf, in the form that the hot path repeats.
[[gnu::always_inline]] inline Running RunningOf(const ThreadState& thread, const Scope* scope) {
  // A worker's payer changes with another thread's scopes, so the hot path may not keep it.
  if (scope == nullptr && thread.works_for != nullptr) [[unlikely]]
    return {};
  if (scope != nullptr && !scope->IsInvoke()) {
    const uint32_t tag = TagOf(Load(scope->owner->heap_account));
    return {{tag, tag}, scope->id};
  }
  const bool is_runtimes = PayerOf(thread, scope, false) == kRuntimeOwner;
  return {{TagOf(is_runtimes ? kRuntimeAccount : kApplicationAccount), TagOf(kRuntimeAccount)},
          scope != nullptr ? scope->id : kApplicationOwner};
}

// `scope` is the thread's innermost, or null.
[[gnu::always_inline]] inline void MakeCurrent(ThreadState& thread, const Scope* scope) {
  thread.stack_limit = scope != nullptr ? scope->stack_limit : UINTPTR_MAX;
  thread.recorder.ShowRunning(scope != nullptr ? scope->running : RunningOf(thread, nullptr));
  if (scope != nullptr && scope->workers != nullptr && *scope->workers != nullptr) [[unlikely]] {
    Store((*scope->workers)->owner, scope->ChargedOwner());
    Store((*scope->workers)->is_steady, thread.recorder.is_steady());
  }
}

// `is_shared`: another thread may be in the same owner.
[[gnu::always_inline]] inline uint64_t CountCall(OwnerRecord& owner, bool is_shared) {
  if (is_shared) [[unlikely]]
    return __atomic_add_fetch(&owner.calls, 1, __ATOMIC_RELAXED);
  const uint64_t calls = Load(owner.calls) + 1;
  Store(owner.calls, calls);
  return calls;
}

// False if the stack is full: the outer scope then stays charged.
[[gnu::always_inline]] inline bool PushUncounted(ThreadState& thread, const Scope& scope) {
  if (thread.depth == kMaxScopeDepth) [[unlikely]]
    return false;
  // Field by field: GCC would build it on the stack and then copy it.
  Scope& pushed = thread.scopes[thread.depth];
  pushed.owner = scope.owner;
  pushed.id = scope.id;
  pushed.kind = scope.kind;
  pushed.stack_limit = scope.stack_limit;
  pushed.workers = scope.workers;
  pushed.tells_callers_apart = scope.tells_callers_apart;
  pushed.subject = scope.subject;
  pushed.detail = scope.detail;
  pushed.running = RunningOf(thread, &scope);
  pushed.span = EventBuffer::kNoEvent;
  // A signal handler that maps memory reads the scopes below the depth.
  KeepOrder();
  ++thread.depth;
  thread.innermost = &pushed;
  MakeCurrent(thread, &pushed);
  return true;
}

// The same for a new call of its owner's. The thread must have no undecided block.
[[gnu::always_inline]] inline bool PushScope(ThreadState& thread, const Scope& scope,
                                             bool is_shared) {
  if (thread.scopes == nullptr) [[unlikely]]
    AllocateScopes(thread);
  const uint64_t calls = CountCall(*scope.owner, is_shared);
  if (!PushUncounted(thread, scope)) return false;
  if (WantsSpan(*scope.owner, calls)) [[unlikely]]
    BeginSpan(thread, *thread.innermost);
  return true;
}

[[gnu::always_inline]] inline void PopScope(ThreadState& thread) {
  TFMON_CHECK(thread.depth != 0 && thread.innermost == &thread.scopes[thread.depth - 1]);
  const Scope& scope = *thread.innermost;
  if (scope.span != EventBuffer::kNoEvent) [[unlikely]]
    EndSpan(thread, scope);
  if (scope.workers != nullptr && *scope.workers != nullptr) [[unlikely]] {
    Store((*scope.workers)->owner, kRuntimeOwner);
    Store((*scope.workers)->is_steady, false);
  }
  const bool is_invoke = scope.IsInvoke();
  if (--thread.depth != 0) [[likely]] {
    MakeCurrent(thread, --thread.innermost);
  } else {
    MakeCurrent(thread, thread.innermost = nullptr);
  }
  // A custom op can run an interpreter of its own.
  if (is_invoke &&
      (--thread.open_invokes == 0 || thread.innermost->owner->model != scope.owner->model)) {
    CountInvoke(thread, scope.owner->model, scope.is_uncounted);
  }
}

// For code that is no new call of its owner's.
inline void UncountCall(OwnerRecord& owner) {
  __atomic_fetch_sub(&owner.calls, 1, __ATOMIC_RELAXED);
}

void PopScopesTo(ThreadState& thread, uint16_t depth);
void PopScopesAbove(ThreadState& thread, uintptr_t frame);

// Opens a subgraph's scope. `is_steady`: its interpreter has invoked it before.
[[gnu::always_inline]] inline void BeginInvoke(ThreadState& thread, const Scope& scope,
                                               bool is_shared, bool is_steady) {
  if (!PushScope(thread, scope, is_shared)) return;
  thread.innermost->is_uncounted = scope.is_uncounted;
  thread.innermost->serial = ++thread.invokes_begun;
  if (thread.open_invokes++ != 0) return;
  const InsideTfmon inside(thread);
  thread.recorder.SetSteady(g_recorder, is_steady);
}

// Adds one to the process's counter and to the model's. The thread must be inside tfmon.
void CountInterpreter(ThreadState& thread, ModelId model, uint64_t Cycles::* counter);

void ReleaseScopes(ThreadState& thread);

}  // namespace tfmon
