#include "shim/rss/run_end.h"

#include <unistd.h>

#include "hooks/heap/thread_state.h"
#include "shim/output/results.h"
#include "shim/rss/process_size.h"

namespace tfmon {
namespace {

// If a signal handler has interrupted tfmon, that may hold its locks. The capture is whole anyway.
template <class Work>
void UnlessInsideTfmon(Work work) {
  ThreadState& thread = g_thread;
  if (IsInsideTfmon(thread) || !HasFiles()) return;
  const InsideTfmon inside(thread);
  work();
}

}  // namespace

bool RecordEnd(Exit exit, int status) {
  if (!HasStarted()) return false;
  Process& process = g_recorder.header();
  if (process.pid != static_cast<uint32_t>(getpid())) return false;
  // An exit handler can call _exit, and that status is the one that counts.
  if (exit != Exit::kExec) process.exit_status.Set(status & 0xFF);
  if (Load(process.has_exited) != 0) return false;
  if (IsWritingResults()) RecordHighestRss(process);
  process.exit.Set(static_cast<int64_t>(exit));
  Store(process.has_exited, 1);
  return true;
}

void SealAfter(Exit exit) {
  UnlessInsideTfmon([exit] { SealAtAbruptEnd(exit); });
}

void TakeEndBack() {
  Process& process = g_recorder.header();
  Store(process.has_exited, 0);
  process.exit = process.highest_rss_bytes = {};
  UnlessInsideTfmon(UnsealCapture);
}

}  // namespace tfmon
