#include "shim/alloc/fork.h"

#include <pthread.h>
#include <unistd.h>

#include <utility>

#include "hooks/apply/address_table.h"
#include "hooks/apply/loads.h"
#include "hooks/attach/kernels.h"
#include "hooks/graph/graph_registry.h"
#include "hooks/heap/scopes.h"
#include "hooks/profiler/hook_blocks.h"
#include "hooks/stacks/cpython.h"
#include "shim/alloc/early_calls.h"
#include "shim/alloc/run_end.h"
#include "shim/heap/private_heap.h"
#include "shim/output/results.h"
#include "shim/rss/sampler.h"

// glibc's lock on its list of streams.
extern "C" void _IO_list_lock();
extern "C" void _IO_list_unlock();
extern "C" void _IO_list_resetlock();

namespace tfmon {
namespace {

// In the order of LockRank.
template <class Visit>
void ForEachLock(Visit visit) {
  const auto each = [&](auto&... mutexes) { (visit(mutexes), ...); };
  each(ResultsMutex(), g_sampler.mutex(), g_monitor.objects.mutex(), g_graphs.mutex(),
       g_kernels.mutex(), g_hook_blocks.mutex(), g_monitor.mappings.mutex(), g_cpython.mutex(),
       g_recorder.catalog.mutex(), g_recorder.ledger, g_recorder.blocks.mutex(),
       g_recorder.storage.mutex(), g_applied_mutex, g_private_heap.mutex());
}

// A signal handler that forks may have interrupted tfmon while it holds any of its locks. None is
// taken then: the child finishes that work on its own copy, and records nothing more.
enum class Fork : uint8_t { kUnseen, kLocked, kInsideTfmon, kUnrecorded };
[[gnu::tls_model("initial-exec")]] thread_local Fork g_fork = Fork::kUnseen;
[[gnu::tls_model("initial-exec")]] thread_local bool g_ends_after_fork = false;

void TidyUpAfterChildren(ThreadState& thread) {
  const InsideTfmon inside(thread);
  TidyBeforeFork();
}

// Without the recorder, the remedies' tables are all that the child needs whole.
void LockUnrecorded(ThreadState& thread) {
  g_fork = Fork::kUnrecorded;
  thread.recorder.Set(kInsideTfmon);
  _IO_list_lock();
  g_applied_mutex.lock();
  g_private_heap.mutex().lock();
}

void UnlockUnrecorded(void (*release_streams)()) {
  g_private_heap.mutex().unlock();
  g_applied_mutex.unlock();
  g_thread.recorder.Clear(kInsideTfmon);
  release_streams();
}

void Prepare() {
  ThreadState& thread = g_thread;
  NeedTables();
  if (!IsRecording() && IsApplying() && !IsInsideTfmon(thread)) return LockUnrecorded(thread);
  g_fork = !IsRecording()          ? Fork::kUnseen
           : IsInsideTfmon(thread) ? Fork::kInsideTfmon
                                   : Fork::kLocked;
  if (g_fork == Fork::kUnseen) return;
  const int saved_errno = errno;
  if (g_fork == Fork::kLocked) {
    TidyUpAfterChildren(thread);
    thread.recorder.Set(kInsideTfmon);
    // fork takes this lock next, and its holder may be waiting for a thread that is allocating.
    _IO_list_lock();
    ForEachLock([](auto& mutex) { mutex.lock(); });

    g_recorder.blocks.SetFrozen(true);
  }
  g_recorder.storage.BeforeFork();
  g_recorder.blocks.SetKeptAcrossFork(true);
  errno = saved_errno;
}

void Unlock(ThreadState& thread) {
  g_recorder.blocks.SetFrozen(false);
  ForEachLock([](auto& mutex) { mutex.unlock(); });

  thread.recorder.Clear(kInsideTfmon);
}

void ResumeInParent() {
  if (g_fork == Fork::kUnrecorded) return UnlockUnrecorded(_IO_list_unlock);
  if (g_fork == Fork::kUnseen) return;
  const int saved_errno = errno;
  g_recorder.storage.AfterForkInParent();
  g_recorder.blocks.SetKeptAcrossFork(false);
  if (g_fork == Fork::kLocked) {
    Unlock(g_thread);
    _IO_list_unlock();
  }
  if (g_ends_after_fork && RecordEnd(Exit::kImmediate, 0)) {
    g_ends_after_fork = false;
    // As before an exec, the seal may have to be undone.
    SealAfter(Exit::kExec);
  }
  errno = saved_errno;
}

void StartChildsRecord(ThreadState& thread) {
  const InsideTfmon inside(thread);
  Header& header = g_recorder.header();
  header.forked_from = header.pid;
  header.pid = getpid();
  header.has_exited = 0;
  header.exit = header.exit_status = header.highest_rss_bytes = header.worker_pid = {};
  header.parent_pid = {};
  header.may_have_spares = 0;
  g_sampler.AfterForkInChild(header);
  Store(g_monitor.is_active, false);
  for (Scope& scope : std::span(thread.scopes, thread.depth)) scope.span = EventBuffer::kNoEvent;
  thread.recorder.BecomeOnlyThread(g_recorder, CurrentThreadId());
  PrepareResultsInChild();
}

void ResumeInChild() {
  if (g_fork == Fork::kUnrecorded) return UnlockUnrecorded(_IO_list_resetlock);
  if (g_fork == Fork::kUnseen) return;
  const int saved_errno = errno;
  const bool is_private = g_recorder.storage.AfterForkInChild();
  g_recorder.blocks.SetKeptAcrossFork(false);
  ForgetResultsInChild();
  g_monitor.objects.AfterForkInChild();
  if (g_fork == Fork::kLocked) {
    Unlock(g_thread);
    _IO_list_resetlock();
  }
  if (is_private && g_fork == Fork::kLocked) {
    StartChildsRecord(g_thread);
  } else {
    g_recorder.blocks.Abandon();
  }
  errno = saved_errno;
}

}  // namespace

bool SetEndsAfterFork(bool ends) { return std::exchange(g_ends_after_fork, ends); }

void WatchForks() { pthread_atfork(Prepare, ResumeInParent, ResumeInChild); }

}  // namespace tfmon
