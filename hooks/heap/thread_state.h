// What tfmon knows about the calling thread. It is small, constant-initialised and has no
// destructor, so it is there from a thread's first allocation to its last.
#pragma once

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>

#include "buffer/record/thread_recorder.h"
#include "hooks/process/monitor.h"

namespace tfmon {

// One call of an allocation function.
// A runtime's imports are redirected, which tells its calls from all others. What the function is
// tells what the block can be.
enum class Origin : uint8_t {
  kAnyone,
  kRuntimeMalloc,  // Or realloc. It can be a tensor or an arena.
  kRuntimeBuffer,  // Aligned, zeroed, mapped or an array. It can be an arena.
  kRuntimeObject,  // Plain operator new, or a block that is known to be neither.
};

struct Call {
  uintptr_t frame = 0;
  const void* site = nullptr;  // The return address.
  Origin origin = Origin::kAnyone;
};

// A runtime that is linked into the program shares its imports with the application.
inline bool IsRuntimes(const Call& call) {
  return call.origin != Origin::kAnyone && !g_monitor.program_code.Contains(call.site);
}

struct WorkerGroup;
struct DelegateCall;
struct Graph;
struct Scope;
struct StackCaches;

// A graph that may have ended since. Graphs are reused, and each use has its own generation.
struct GraphHandle {
  Graph* graph = nullptr;
  uint32_t generation = 0;
};

// The link maps that the thread's dlopen has allocated, until the table of objects has them.
struct NewLinkMaps {
  std::array<const link_map*, 8> maps{};
  uint8_t count = 0;
};

// What it takes to tell whether the thread's undecided block is a tensor or an arena.
struct Classification {
  GraphHandle planning;  // Prepared last: its arenas may be allocated next.
  bool may_be_tensor = false;
  const void* site = nullptr;  // Of its malloc.
  // What the block replaces, freed while it was undecided: a tensor's data and dims, or an arena.
  uint8_t replaced_count = 0;
  std::array<const void*, 2> replaced_addresses{};
  std::array<Block, 2> replaced{};
};

// The tensor that a hook reported last.
struct NewTensor {
  const void* tensor = nullptr;
  const void* data = nullptr;
  Block block;
};

// A sign that the thread's next block is a delegate's: see hooks/attach/delegates.h.
struct DelegateSign {
  GraphHandle graph;
  const void* block = nullptr;  // The sign holds if the Subgraph has kept it. Null: it holds.
  const void* site = nullptr;   // Of the block's allocation.
  OwnerId owner = 0;            // 0: not known yet.
  bool is_early = false;        // The delegate has yet to ask for the plan.
  bool came_by_new = false;
};

// Where a function that is running will return to.
struct ReturnPoint {
  uintptr_t stack_pointer = 0;
  uintptr_t address = 0;
  bool operator==(const ReturnPoint&) const = default;
};

// The outermost invoke that a hook has reported: see hooks/attach/hooked_invoke.h.
struct HookedInvoke {
  uint16_t depth = 0;        // With its scope open.
  uint16_t checks_left = 0;  // For the op that began last.
  // Those of the hook's caller and of that one's, since the first may only forward the call.
  std::array<ReturnPoint, 2> candidates{};
  ReturnPoint end;  // The first of them that was still on the stack at the first op.
};

// The steps of a runtime that the thread waits for: see hooks/attach/runtime_watch.h.
struct RuntimeWatch {
  bool is_on = false;        // For any of the reasons below, or for a scope that IsPolled.
  uint32_t blocks_left = 0;  // Each of them may be a node's.
  const void* latest_block = nullptr;
  const void* tensor_reserve = nullptr;  // The latest large block, if it has that size.
  DelegateSign delegate;
  GraphHandle preparing;  // Of the prepare that a hook reported last.
  int first_prepared = 0;
  HookedInvoke hooked_invoke;
  DelegateCall* delegate_call = nullptr;  // The thread's own. See hooks/xnnpack/delegate_calls.h.

  // For a runtime that may add them where its redirected malloc does not look. The limit is more
  // than a large subgraph's tensors take, and ends the watch if the interpreter never runs here.
  void LookForNodes() {
    blocks_left = 1 << 18;
    is_on = true;
  }
  void StopLookingForNodes() { blocks_left = 0; }
};

// A kernel's call that has no scope yet. Most calls allocate nothing, and never get one.
struct DeferredCall {
  uintptr_t frame = 0;  // 0: there is none. Written last.
  const void* node = nullptr;
  OwnerRecord* owner = nullptr;
  OwnerId id = 0;
};

// What the hot path reads comes first, where instructions reach it with a short offset.
struct ThreadState {
  // A call whose frame is above this was made after the innermost scope's code had returned.
  uintptr_t stack_limit = UINTPTR_MAX;
  ThreadRecorder recorder;

  uint16_t depth = 0;
  uint16_t open_invokes = 0;
  uint32_t unrecorded_scopes = 0;  // Named scopes beyond the depth limit.
  bool is_inside_tfmon = false;    // tfmon's own code is running: nothing is counted.
  bool is_paused = false;
  bool frees_hooks_block = false;  // A hook has just announced the free of what it counted.
  bool is_registered = false;
  bool has_ended = false;
  bool has_exited = false;                // It has run tfmon's exit handler.
  bool has_allocated = false;             // Since the innermost kernel was entered.
  bool is_loading_allocator = false;      // What is mapped meanwhile is the allocator's.
  bool is_moving_measured_block = false;  // In its latest realloc under a measure.

  DeferredCall deferred;
  Call new_call;  // The runtime's call of an operator new or a wrapper that has yet to call malloc.
  size_t new_stack_bytes = 0;  // While the thread is in pthread_create, if that may map a stack.
  Scope* scopes = nullptr;
  Scope* innermost = nullptr;
  int* errno_place = nullptr;  // See ErrnoOf.
  StackCaches* stack_caches = nullptr;
  // A part of the stack that the thread began on. While its stack pointer is in this range, all
  // from there to the end is readable. The range is empty for a thread whose start tfmon did not
  // see.
  AddressRange own_stack;
  WorkerGroup* works_for = nullptr;
  const void* routine_on_trial = nullptr;    // See hooks/attach/workers.h.
  WorkerGroup* own_workers = nullptr;        // Started inside ops that the hooks reported.
  WorkerGroup* unclaimed_workers = nullptr;  // Just started by the runtime, perhaps for a delegate.
  Classification classification;
  NewTensor new_tensor;
  NewLinkMaps new_link_maps;
  RuntimeWatch watch;
  GraphHandle dying;  // The thread has begun to destroy it.
};

[[gnu::tls_model("initial-exec"),
  gnu::visibility("hidden")]] extern constinit thread_local ThreadState g_thread;

// Quicker than the C library's call.
[[gnu::always_inline]] inline int& ErrnoOf(ThreadState& thread) {
  if (thread.errno_place == nullptr) [[unlikely]]
    thread.errno_place = &errno;
  return *thread.errno_place;
}

void PushDeferredScope(ThreadState& thread);

// Before anything reads the thread's scopes. It takes no lock.
[[gnu::always_inline]] inline void OpenDeferredScope(ThreadState& thread) {
  if (thread.deferred.frame != 0) PushDeferredScope(thread);
}

// Marks tfmon's own work, and keeps errno. Locks are taken only under this mark, and a call that
// finds it set takes none: it comes from a signal handler, or from a library that tfmon has called.
class InsideTfmon {
 public:
  explicit InsideTfmon(ThreadState& thread)
      : thread_(thread), saved_errno_(ErrnoOf(thread)), was_inside_(thread.is_inside_tfmon) {
    thread.recorder.CloseQuickPath();
    thread.is_inside_tfmon = true;
    KeepOrder();
    OpenDeferredScope(thread);
  }
  ~InsideTfmon() {
    KeepOrder();
    thread_.is_inside_tfmon = was_inside_;
    *thread_.errno_place = saved_errno_;
  }
  InsideTfmon(const InsideTfmon&) = delete;
  InsideTfmon& operator=(const InsideTfmon&) = delete;

 private:
  ThreadState& thread_;
  int saved_errno_;
  bool was_inside_;
};

// After host code that may have moved to another thread, as a fiber does. The compiler would keep
// the address of g_thread from before.
ThreadState& CurrentThread();
uint32_t CurrentThreadId();

// Before the thread makes pages unreadable. Fibers that are cut from its stack have guards in it.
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
inline bool IsPaused(const ThreadState& thread) { return thread.is_paused || IsProcessPaused(); }

inline bool IsCounting(const ThreadState& thread) {
  return !thread.is_inside_tfmon && IsRecording() && !IsPaused(thread);
}

// The address of the calling function's frame, comparable with ThreadState::stack_limit.
#define TFMON_FRAME() reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa())

#define TFMON_EXPORT __attribute__((visibility("default")))

}  // namespace tfmon
