// What heap tracking knows about the calling thread. The state is small, constant-initialised and
// has no destructor, so it is there from a thread's first allocation to its last. Higher layers
// keep their own, and take a thread off the hot path with a SlowReason.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "buffer/record/thread_recorder.h"
#include "hooks/process/monitor.h"

// The address of the calling function's frame, comparable with ThreadState::stack_limit.
#define TFMON_FRAME() reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa())

#define TFMON_EXPORT __attribute__((visibility("default")))

// Any other model of thread-local storage may call malloc.
#define TFMON_THREAD_LOCAL \
  [[gnu::tls_model("initial-exec"), gnu::visibility("hidden")]] inline constinit thread_local

namespace tfmon {

// A runtime's imports are redirected, which tells its calls from all others. The function that it
// has called tells what the block can be.
enum class Origin : uint8_t {
  kAnyone,
  kRuntimeMalloc,  // Or realloc. It can be a tensor or an arena.
  kRuntimeBuffer,  // Aligned, zeroed, mapped or an array. It can be an arena.
  kRuntimeObject,  // Plain operator new, or a block that is known to be neither.
};

// One call of an allocation function.
struct Call {
  uintptr_t frame = 0;
  const void* site = nullptr;  // The return address.
  Origin origin = Origin::kAnyone;
};

// A runtime that is linked into the program shares its imports with the application.
inline bool IsRuntimes(const Call& call) {
  return call.origin != Origin::kAnyone && !g_monitor.program_code.Contains(call.site);
}

inline Caller CallerOf(const Call& call) {
  return IsRuntimes(call) ? Caller::kRuntime : Caller::kAnyone;
}

struct WorkerGroup;
struct Scope;
struct StackCaches;

// A call that runs without a scope, by copying `running` into the thread's slot. It gets its scope
// only if the thread comes into tfmon meanwhile. These are never freed, so a stale one can be read.
struct DeferredCall {
  Running running{};
  const void* detail = nullptr;  // That of its scope. Null: the call must not be deferred.
  OwnerRecord* owner = nullptr;
  uint32_t stack_bytes = 0;  // From the outer scope's limit down to its own.
};
[[gnu::visibility("hidden")]] inline constexpr DeferredCall kNoDeferredCall;

// What the hot path reads comes first, where instructions reach it with a short offset.
struct ThreadState {
  // A call whose frame is above this was made after the innermost scope's code had returned.
  uintptr_t stack_limit = UINTPTR_MAX;
  // The call that is running without a scope, or else the one that may come next without one.
  const DeferredCall* deferred = &kNoDeferredCall;
  Scope* innermost = nullptr;
  uint16_t depth = 0;
  uint16_t open_invokes = 0;
  uint32_t invokes_begun = 0;
  ThreadRecorder recorder;

  uint32_t unrecorded_scopes = 0;  // Named scopes beyond the depth limit.
  bool is_free_announced = false;  // A hook has just announced the free of what it counted.
  bool is_registered = false;
  bool has_ended = false;
  bool has_exited = false;                // It has run tfmon's exit handler.
  bool may_have_allocated = false;        // Since the innermost kernel was entered.
  bool is_loading_allocator = false;      // What is mapped meanwhile is the allocator's.
  bool is_moving_measured_block = false;  // In its latest realloc under a measure.

  size_t new_stack_bytes = 0;  // While the thread is in pthread_create, if that may map a stack.
  Scope* scopes = nullptr;
  int* errno_place = nullptr;  // See ErrnoOf.
  StackCaches* stack_caches = nullptr;
  uint64_t sampled_stacks = 0;  // A bit for each stack at which it has been sampled, folded.
  // A part of the stack that the thread began on. While its stack pointer is in this range, all
  // from there to the end is readable. The range is empty for a thread whose start tfmon did not
  // see.
  AddressRange own_stack;
  WorkerGroup* works_for = nullptr;
  const void* routine_on_trial = nullptr;  // See hooks/attach/workers.h.
};

[[gnu::tls_model("initial-exec"),
  gnu::visibility("hidden")]] extern constinit thread_local ThreadState g_thread;

[[gnu::always_inline]] inline bool IsInsideTfmon(const ThreadState& thread) {
  return thread.recorder.Has(kInsideTfmon);
}

// This is quicker than the C library's call.
[[gnu::always_inline]] inline int& ErrnoOf(ThreadState& thread) {
  if (thread.errno_place == nullptr) [[unlikely]]
    thread.errno_place = &errno;
  return *thread.errno_place;
}

// Only a thread with a slot defers calls. In the child of a fork that ran no handlers, that slot is
// the parent's.
inline bool IsInDeferredCall(const ThreadState& thread) {
  return thread.deferred != &kNoDeferredCall && IsRecording() &&
         thread.recorder.running().is_deferred != 0;
}
void StopDeferring(ThreadState& thread);

// This must come before anything reads or changes the thread's scopes. It takes no lock.
[[gnu::always_inline]] inline void OpenDeferredScope(ThreadState& thread) {
  if (thread.deferred != &kNoDeferredCall) StopDeferring(thread);
}

// Marks tfmon's own work, and keeps errno. Locks are taken only under this mark, and a call that
// finds it set takes none: it comes from a signal handler, or from a library that tfmon has called.
class InsideTfmon {
 public:
  // Work that a signal handler may ask for must leave the scopes to the code that it interrupted.
  enum Scopes : uint8_t { kOpensScopes, kLeavesScopes };

  [[gnu::always_inline]] explicit InsideTfmon(ThreadState& thread, Scopes scopes = kOpensScopes)
      : thread_(thread), saved_errno_(ErrnoOf(thread)), was_inside_(IsInsideTfmon(thread)) {
    thread.recorder.Set(kInsideTfmon);
    KeepOrder();
    if (scopes == kOpensScopes && !was_inside_) OpenDeferredScope(thread);
  }
  [[gnu::always_inline]] ~InsideTfmon() {
    KeepOrder();
    if (!was_inside_) thread_.recorder.Clear(kInsideTfmon);
    *thread_.errno_place = saved_errno_;
  }
  InsideTfmon(const InsideTfmon&) = delete;
  InsideTfmon& operator=(const InsideTfmon&) = delete;

 private:
  ThreadState& thread_;
  int saved_errno_;
  bool was_inside_;
};

// Host code may have moved to another thread, as a fiber does. After it, the compiler must not keep
// the address of g_thread from before.
ThreadState& CurrentThread();
uint32_t CurrentThreadId();

// The thread is about to make pages unreadable. Fibers that are cut from its stack have guards.
inline void ExcludeFromOwnStack(ThreadState& thread, AddressRange pages) {
  AddressRange& stack = thread.own_stack;
  if (pages.begin < stack.end && pages.end > stack.begin)
    stack.begin = std::min(pages.end, stack.end);
}
void RegisterThread(ThreadState& thread);

// The thread must be inside tfmon.
inline void EnsureRegistered(ThreadState& thread) {
  if (!thread.is_registered) [[unlikely]]
    RegisterThread(thread);
}

inline bool IsProcessPaused() {
  return g_recorder.storage.header != nullptr && g_recorder.IsPaused();
}
inline bool IsPaused(const ThreadState& thread) {
  return thread.recorder.Has(kThreadPaused) || IsProcessPaused();
}

inline bool IsCounting(const ThreadState& thread) {
  return !IsInsideTfmon(thread) && IsRecording() && !IsPaused(thread);
}

}  // namespace tfmon
