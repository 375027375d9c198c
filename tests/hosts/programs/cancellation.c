// Allocates with a cancellation pending. No allocation function is a cancellation point, so the
// thread must get as far as its own pthread_testcancel, and leave no lock held.
#include "tests/hosts/host.h"

enum { kBlocks = 300 };

static void* Work(void* finished) {
  CHECK(pthread_cancel(pthread_self()) == 0);
  void* blocks[kBlocks];
  for (int i = 0; i < kBlocks; i++) CHECK((blocks[i] = malloc(300000)));
  for (int i = 0; i < kBlocks; i++) free(blocks[i]);
  ChurnAllSizes();
  *(int*)finished = 1;
  pthread_testcancel();
  return NULL;
}

int main(void) {
  for (int i = 0; i < 20; i++) {
    int finished = 0;
    CHECK(JoinThread(StartThread(Work, &finished)) == PTHREAD_CANCELED);
    CHECK(finished);
  }
  ChurnAllSizes();
  puts("ok");
}
