// The library's pthread_create, which tells a runtime's workers from the application's threads, and
// notes the size and the place of their stacks.
#include <pthread.h>

#include <new>

#include "hooks/attach/workers.h"
#include "hooks/heap/scopes.h"
#include "shim/alloc/operator_new.h"
#include "shim/alloc/real_allocator.h"

namespace tfmon {
namespace {

struct ThreadStart {
  void* (*routine)(void*);
  void* argument;
  size_t stack_bytes;
  Membership membership;
};

// glibc puts the thread-local data at the top of the stack, and takes it from the stack's size.
// Half of the rest is a safe share whatever else it takes.
AddressRange OwnStackOf(size_t stack_bytes, uintptr_t frame) {
  const auto top = reinterpret_cast<uintptr_t>(&g_thread);
  if (stack_bytes <= g_monitor.static_tls_bytes || top - frame >= stack_bytes) return {};
  return {frame - (stack_bytes - g_monitor.static_tls_bytes) / 2, top};
}

[[gnu::noinline]] ThreadStart BeginThread(ThreadStart* given) {
  ThreadState& thread = g_thread;
  const InsideTfmon inside(thread);
  const ThreadStart start = *given;
  delete given;
  thread.own_stack = OwnStackOf(start.stack_bytes, TFMON_FRAME());
  if (start.membership.workers != nullptr) EnsureRegistered(thread);
  thread.works_for = start.membership.workers;
  MakeCurrent(thread, Innermost(thread));
  thread.routine_on_trial = start.membership.routine_on_trial;
  return start;
}

void* RunThread(void* given) {
  const ThreadStart start = BeginThread(static_cast<ThreadStart*>(given));
  return start.routine(start.argument);
}

// Null if the thread is to start without tfmon.
ThreadStart* PrepareStart(ThreadStart start, uintptr_t frame) {
  ThreadState& thread = g_thread;
  if (!HasStarted() || IsInsideTfmon(thread)) return nullptr;
  const InsideTfmon inside(thread);
  auto* prepared = new (std::nothrow) ThreadStart(start);
  if (prepared != nullptr && Load(g_monitor.is_active))
    prepared->membership =
        MembershipOfNewThread(thread, frame, reinterpret_cast<void*>(start.routine));
  return prepared;
}

// What glibc will map. 0 if the program gives the stack.
size_t StackBytesOf(const pthread_attr_t* attributes) {
  pthread_attr_t defaults;
  if (attributes == nullptr && pthread_attr_init(&defaults) != 0) return 0;
  const pthread_attr_t* chosen = attributes != nullptr ? attributes : &defaults;
  void* lowest = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(chosen, &lowest, &bytes);
  // It gives the highest address less the size, even where that address was never set.
  const bool is_given = reinterpret_cast<uintptr_t>(lowest) + bytes != 0;
  pthread_attr_getstacksize(chosen, &bytes);
  if (attributes == nullptr) pthread_attr_destroy(&defaults);
  return is_given ? 0 : RoundUpToPages(bytes);
}

int CreateThread(pthread_t* id, const pthread_attr_t* attributes, void* (*routine)(void*),
                 void* argument, size_t stack_bytes) {
  ThreadState& thread = g_thread;
  thread.recorder.Set(kCreatingThread);
  thread.new_stack_bytes = stack_bytes;
  const int error = g_next_calls.create_thread(id, attributes, routine, argument);
  thread.new_stack_bytes = 0;
  thread.recorder.Clear(kCreatingThread);
  return error;
}

}  // namespace
}  // namespace tfmon

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved names.
extern "C" TFMON_EXPORT int pthread_create(pthread_t* id, const pthread_attr_t* attributes,
                                           void* (*routine)(void*), void* argument) noexcept {
  using namespace tfmon;
  // While this is the only thread.
  EnsureRecorderOpen();
  EnsureOperatorsFound();
  const size_t stack_bytes = StackBytesOf(attributes);
  ThreadStart* start = PrepareStart({routine, argument, stack_bytes}, TFMON_FRAME());
  if (start == nullptr) return CreateThread(id, attributes, routine, argument, stack_bytes);
  const int error = CreateThread(id, attributes, RunThread, start, stack_bytes);
  if (error != 0) {
    const InsideTfmon inside(g_thread);
    Release(start->membership.workers);
    delete start;
  }
  return error;
}
