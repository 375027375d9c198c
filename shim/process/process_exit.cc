#include "shim/process/process_exit.h"

#include "hooks/attach/block_classifier.h"
#include "hooks/attach/micro_heap.h"
#include "hooks/attach/runtime_search.h"
#include "hooks/graph/graph_registry.h"
#include "hooks/heap/huge_blocks.h"
#include "hooks/heap/scopes.h"
#include "shim/alloc/run_end.h"
#include "shim/output/results.h"
#include "shim/rss/sampler.h"

// glibc gives these handlers the status too.
extern "C" int __cxa_atexit(void (*function)(void*), void* argument, void* owner);
extern "C" int __cxa_at_quick_exit(void (*function)(void*), void* owner);

namespace tfmon {
namespace {

bool g_is_watching = false;

void AtQuickExit(void* /*unused*/, int status) {
  if (RecordEnd(Exit::kImmediate, status)) SealAfter(Exit::kImmediate);
}

void AtExit(void* /*unused*/, int status) {
  ThreadState& thread = g_thread;
  if (!RecordEnd(Exit::kNormal, status)) return;
  // A signal handler has interrupted tfmon, which may hold its locks. The capture is whole anyway.
  if (IsInsideTfmon(thread)) return;
  const InsideTfmon inside(thread);
  if (thread.recorder.HasUndecided()) DecideBlock(thread);
  // Between two ops the runtime does not exit: the invoke was cancelled.
  if (thread.depth != 0 && thread.innermost->tells_callers_apart) PopScope(thread);
  g_graphs.EndDying(thread);
  ProbeHugeBlocks();
  g_sampler.OnMoment(Moment::kExit);
  if (IsWritingResults()) LookForUnusedRuntime();
  ReadLiveMicroArenas(IsWritingResults());
  WriteLogsAtExit();
  // Only the flush of the program's streams is still to come. If that allocates, the thread
  // registers again, which tells the results.
  thread.recorder.GiveUpSlot(g_recorder);
  thread.is_registered = false;
  thread.has_exited = true;
}

auto AsHandler(void (*function)(void*, int)) {
  return reinterpret_cast<void (*)(void*)>(reinterpret_cast<void (*)()>(function));
}

}  // namespace

void WatchExit() {
  if (__atomic_exchange_n(&g_is_watching, true, __ATOMIC_RELAXED)) return;
  // With no owner, it runs after every destructor.
  __cxa_atexit(AsHandler(AtExit), nullptr, nullptr);
  __cxa_at_quick_exit(AsHandler(AtQuickExit), nullptr);
}

}  // namespace tfmon
