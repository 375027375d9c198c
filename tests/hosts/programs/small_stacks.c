// Allocates on the smallest stack that a thread can have and on a coroutine's, and exits from such
// a thread. Large frames, or much static TLS, would overflow them.
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/hosts/host.h"

enum { kCoroutineStack = 16 << 10, kGuard = 64 << 10 };

static void RunCoroutine(void) {
  char* memory =
      mmap(NULL, kGuard + kCoroutineStack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED);
  CHECK(mprotect(memory + kGuard, kCoroutineStack, PROT_READ | PROT_WRITE) == 0);
  static ucontext_t caller, coroutine;
  CHECK(getcontext(&coroutine) == 0);
  coroutine.uc_stack = (stack_t){.ss_sp = memory + kGuard, .ss_size = kCoroutineStack};
  coroutine.uc_link = &caller;
  makecontext(&coroutine, ChurnAllSizes, 0);
  CHECK(swapcontext(&caller, &coroutine) == 0);
}

static void* AllocateAndExit(void* unused) {
  (void)unused;
  ChurnAllSizes();
  puts("ok");
  exit(0);
}

int main(void) {
  RunCoroutine();
  pthread_attr_t attributes;
  CHECK(pthread_attr_init(&attributes) == 0);
  CHECK(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
  pthread_t thread;
  CHECK(pthread_create(&thread, &attributes, AllocateAndExit, NULL) == 0);
  JoinThread(thread);
  return 1;
}
