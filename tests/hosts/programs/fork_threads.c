// Forks again and again while other threads allocate. As glibc allows, each child uses
// the heap, so no child may inherit a lock that is held.
#include <stdatomic.h>

#include "tests/hosts/host.h"

static atomic_int stop, started;

static void AllocateAndFree(void) {
  void* blocks[64];
  for (int i = 0; i < 64; i++) CHECK((blocks[i] = malloc(16 + 97 * i)));
  for (int i = 0; i < 64; i++) free(blocks[i]);
}

static void* Worker(void* unused) {
  started++;
  while (!stop) AllocateAndFree();
  return unused;
}

int main(void) {
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) threads[i] = StartThread(Worker, NULL);
  while (started < 2) usleep(1000);
  for (int i = 0; i < 60; i++) {
    char* inherited = malloc(100);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
      alarm(30);
      free(inherited);
      AllocateAndFree();
      _exit(0);
    }
    free(inherited);
    CHECK(WaitFor(child) == 0);
  }
  stop = 1;
  for (int i = 0; i < 2; i++) JoinThread(threads[i]);
  puts("ok");
}
