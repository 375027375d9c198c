// Allocates on stacks whose first frame returns nowhere, as a greenlet's or a fiber's does. What
// lies above that frame is stale words, and above the stack nothing is mapped.
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/hosts/host.h"

enum { kStackBytes = 64 << 10, kHoleBytes = 1 << 20 };

static ucontext_t scheduler;
static uintptr_t* stack_end;
static uintptr_t stale_word;

__attribute__((noinline)) static void AllocateBelow(uintptr_t* first_stale) {
  for (volatile uintptr_t* word = first_stale; word < stack_end; ++word) *word = stale_word;
  Churn(1, 100);
  setcontext(&scheduler);
}

// This frame, with its return address and saved registers, is among the words that go stale.
static void StartFiber(void) {
  uintptr_t words[2] = {0};
  AllocateBelow(words);
  abort();
}

__attribute__((noinline)) static void RunFiber(uintptr_t word) {
  static ucontext_t fiber;
  stale_word = word;
  CHECK(getcontext(&fiber) == 0);
  fiber.uc_stack = (stack_t){.ss_sp = (char*)stack_end - kStackBytes, .ss_size = kStackBytes};
  makecontext(&fiber, StartFiber, 0);
  CHECK(swapcontext(&scheduler, &fiber) == 0);
}

int main(void) {
  char* memory =
      mmap(NULL, kStackBytes + kHoleBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED && mprotect(memory, kStackBytes, PROT_READ | PROT_WRITE) == 0);
  stack_end = (uintptr_t*)(memory + kStackBytes);
  const uintptr_t dummies[] = {0, 1, 0xDEADBEEF, UINTPTR_MAX, (uintptr_t)stack_end + 64};
  for (size_t index = 0; index < sizeof dummies / sizeof *dummies; ++index)
    RunFiber(dummies[index]);
  // Addresses all over the C library's code, which has frames of every kind.
  const uintptr_t code = (uintptr_t)FindSymbol(RTLD_NEXT, "qsort");
  for (uintptr_t offset = 0; offset < 600000; offset += 401) RunFiber(code + offset);
  puts("ok");
}
