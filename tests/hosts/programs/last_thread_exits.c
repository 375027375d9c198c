// The main thread ends first. The process must end with its last thread, which a background
// thread would prevent.
#include "tests/hosts/host.h"

static pthread_t main_thread;

static void* Outlive(void* unused) {
  JoinThread(main_thread);
  ChurnAllSizes();
  puts("ok");
  return unused;
}

int main(void) {
  ChurnAllSizes();
  main_thread = pthread_self();
  StartThread(Outlive, NULL);
  pthread_exit(NULL);
}
