#include "hooks/heap/thread_state.h"

#include <sys/syscall.h>
#include <unistd.h>

namespace tfmon {

[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadState g_thread;

[[gnu::noinline]] ThreadState& CurrentThread() {
  __asm__ volatile("");
  return g_thread;
}

uint32_t CurrentThreadId() { return syscall(SYS_gettid); }

void RegisterThread(ThreadState& thread) {
  thread.is_registered = true;
  if (thread.has_exited) g_monitor.listener.on_call_after_exit();
  thread.recorder.TakeSlot(g_recorder, CurrentThreadId());
  if (g_monitor.listener.on_thread_start != nullptr) g_monitor.listener.on_thread_start();
}

}  // namespace tfmon
