#include "shim/alloc/run_end.h"

#include <unistd.h>

#include "hooks/heap/thread_state.h"
#include "shim/alloc/early_calls.h"
#include "shim/output/results.h"
#include "shim/rss/footprint_meter.h"
#include "shim/rss/sampler.h"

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

// A worker that takes one large block and calls _exit has had no other moment to be noticed.
void MeasureAtAbruptEnd() {
  const InsideTfmon inside(g_thread);
  Process& process = g_recorder.header();
  if ((!IsWritingResults() && !g_footprint_meter.IsWorthACapture(process)) || !CanAcquireLocks())
    return;
  StartWritingResultsQuietly();
  g_footprint_meter.MeasureAtEnd(process);
  g_sampler.OnAbruptEnd();
}

}  // namespace

bool RecordEnd(Exit exit, int status) {
  if (AreTablesPutOff() && (exit == Exit::kExec || !IsPutOffProcessWorthACapture())) return false;
  if (!HasStarted()) return false;
  Process& process = g_recorder.header();
  if (process.pid != static_cast<uint32_t>(getpid())) return false;
  // An exit handler can call _exit, and that status is the one that counts.
  if (exit != Exit::kExec) process.exit_status.Set(status & 0xFF);
  if (Load(process.has_exited) != 0) return false;
  if (IsWritingResults()) g_footprint_meter.MeasureAtEnd(process);
  process.exit.Set(static_cast<int64_t>(exit));
  Store(process.has_exited, 1);
  return true;
}

void SealAfter(Exit exit) {
  if (exit == Exit::kImmediate && !IsInsideTfmon(g_thread)) MeasureAtAbruptEnd();
  UnlessInsideTfmon([exit] { SealAtAbruptEnd(exit); });
}

void TakeEndBack() {
  Process& process = g_recorder.header();
  Store(process.has_exited, 0);
  process.exit = process.highest_rss_bytes = {};
  UnlessInsideTfmon(UnsealCapture);
}

}  // namespace tfmon
