// A worker allocates after another thread has deleted its Python thread state, as an embedder does
// before it ends an interpreter. Python still gives the worker that state's address.
#include "tests/hosts/host.h"

static pthread_barrier_t turn;
static void* workers_state;

static void* CallPython(const char* name, void* argument) {
  return ((void* (*)(void*))FindSymbol(RTLD_DEFAULT, name))(argument);
}

static void* Work(void* interpreter) {
  workers_state = CallPython("PyThreadState_New", interpreter);
  CallPython("PyEval_RestoreThread", workers_state);
  CallPython("PyEval_SaveThread", NULL);
  pthread_barrier_wait(&turn);
  pthread_barrier_wait(&turn);
  Churn(1, 7000001);
  return NULL;
}

// It is called with the GIL.
void AllocateAfterDeletion(void) {
  void* interpreter = CallPython("PyInterpreterState_Main", NULL);
  void* own_state = CallPython("PyEval_SaveThread", NULL);
  CHECK(pthread_barrier_init(&turn, NULL, 2) == 0);
  const pthread_t worker = StartThread(Work, interpreter);
  pthread_barrier_wait(&turn);
  CallPython("PyEval_RestoreThread", own_state);
  CallPython("PyThreadState_Clear", workers_state);
  CallPython("PyThreadState_Delete", workers_state);
  // These take the freed state's place.
  static char* reused[200];
  for (size_t index = 0; index < 200; ++index) {
    reused[index] = malloc(100 + 8 * index);
    memset(reused[index], 0x55, 100 + 8 * index);
  }
  pthread_barrier_wait(&turn);
  JoinThread(worker);
}
