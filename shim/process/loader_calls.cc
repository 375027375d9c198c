// The exports through which the library follows the loader and the C library, without wrapping
// dlopen, which would lose its caller's RUNPATH.
#include "hooks/attach/runtime_search.h"
#include "hooks/heap/thread_state.h"
#include "hooks/stacks/cpython.h"
#include "shim/alloc/early_calls.h"
#include "shim/alloc/link_maps.h"
#include "shim/alloc/real_allocator.h"
#include "shim/process/process_exit.h"

using namespace tfmon;

extern "C" {

// Every object's _init calls this weak symbol once it is relocated.
TFMON_EXPORT void __gmon_start__() {
  ThreadState& thread = g_thread;
  EnsureRecorderOpen();
  if ((!IsRecording() && !AreTablesPutOff()) || IsInsideTfmon(thread)) return;
  const InsideTfmon inside(thread);
  // Before the start, this is the moment ahead of every constructor.
  if (!HasStarted()) return WatchExit();
  if (g_monitor.objects.AddAtInit(__builtin_return_address(0), ExamineObject)) {
    ForgetLinkMaps(thread);
  }
}

TFMON_EXPORT int dlclose(void* library) noexcept {
  ThreadState& thread = g_thread;
  EnsureRecorderOpen();
  NeedTables();
  if (!IsRecording() || IsInsideTfmon(thread)) return g_next_calls.close_library(library);
  {
    const InsideTfmon inside(thread);
    g_monitor.objects.BeforeDlclose();
    g_cpython.WaitForReaders();
  }
  const int status = g_next_calls.close_library(library);
  if (!IsRecording()) return status;
  const InsideTfmon inside(thread);
  g_cpython.ForgetIfUnloaded();
  for (const AddressRange extent : g_monitor.objects.AfterDlclose()) ForgetObject(extent);
  return status;
}

// See BindingOf.
TFMON_EXPORT void __cxa_finalize(void* owner) {
  EnsureRecorderOpen();
  g_next_calls.finalize(owner);
}

// What pthread_atfork calls. A handler that prepared after tfmon's could wait for a thread that is
// waiting for tfmon, so tfmon's is registered before the first of the host's, however early that
// is.
TFMON_EXPORT int __register_atfork(void (*prepare)(), void (*parent)(), void (*child)(),
                                   void* owner) {
  EnsureRecorderOpen();
  return g_next_calls.register_fork_handlers(prepare, parent, child, owner);
}
}
