// Allocates in all three fork handlers, registered both before and after any preload's. One pair
// takes a lock under which another thread allocates, as a library that guards its state does.
#include <stdatomic.h>

#include "tests/hosts/host.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int stop;

static void Lock(void) {
  CHECK(pthread_mutex_lock(&lock) == 0);
  ChurnAllSizes();
}

static void Unlock(void) {
  ChurnAllSizes();
  CHECK(pthread_mutex_unlock(&lock) == 0);
}

// The first to be registered is the last to run before the fork, and the first after it.
static void RegisterFirst(void) { CHECK(pthread_atfork(Lock, Unlock, Unlock) == 0); }
RUN_BEFORE_CONSTRUCTORS(RegisterFirst);

static void* Work(void* unused) {
  while (!stop) {
    Lock();
    Unlock();
    usleep(100);
  }
  return unused;
}

int main(void) {
  CHECK(pthread_atfork(ChurnAllSizes, ChurnAllSizes, ChurnAllSizes) == 0);
  pthread_t thread = StartThread(Work, NULL);
  for (int i = 0; i < 30; i++) {
    pid_t child = fork();
    if (child == 0) _exit(0);
    CHECK(WaitFor(child) == 0);
  }
  stop = 1;
  JoinThread(thread);
  puts("ok");
}
