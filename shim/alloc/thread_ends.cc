#include "shim/alloc/thread_ends.h"

#include <pthread.h>

#include <climits>

#include "hooks/heap/allocations.h"

namespace tfmon {
namespace {

pthread_key_t g_key;

// The value counts the rounds of destructors, so that the host's can allocate on the hot path for
// all but the last.
void OnDestructorRound(void* value) {
  const auto round = reinterpret_cast<uintptr_t>(value);
  if (round < PTHREAD_DESTRUCTOR_ITERATIONS - 1) {
    pthread_setspecific(g_key, reinterpret_cast<void*>(round + 1));
  } else {
    OnThreadEnd();
  }
}

}  // namespace

void WatchThreadEnds() {
  if (pthread_key_create(&g_key, OnDestructorRound) != 0) return;
  g_monitor.listener.on_thread_start = [] {
    pthread_setspecific(g_key, reinterpret_cast<void*>(1));
  };
}

}  // namespace tfmon
