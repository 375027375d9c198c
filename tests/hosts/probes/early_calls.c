// early_calls BLOCKS EVENT: allocates a little, does one thing that a descendant needs its tables
// for, allocates again, and then grows large enough for a capture.
#include <sys/mman.h>

#include "tests/hosts/host.h"

enum { kLargeBytes = 40000000 };
static char table[kLargeBytes];

static void AllocateSome(int blocks) {
  for (int number = 0; number < blocks; ++number) {
    void* volatile block = number % 2 ? malloc(number + 1) : calloc(3, number + 1);
    if (number % 3 == 0) block = realloc(block, 500 + number);
    if (number % 5 != 0) free(block);
  }
}

static void* DoNothing(void* argument) { return argument; }

int main(int count, char** words) {
  CHECK(count == 3);
  AllocateSome(atoi(words[1]));
  const char* event = words[2];
  void* volatile block = NULL;
  pthread_t thread;
  if (!strcmp(event, "large")) block = malloc(100000);
  if (!strcmp(event, "aligned")) block = aligned_alloc(64, 64);
  if (!strcmp(event, "mapping"))
    block = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (!strcmp(event, "library")) block = dlopen("libm.so.6", RTLD_NOW);
  if (!strcmp(event, "thread"))
    CHECK(pthread_create(&thread, NULL, DoNothing, NULL) == 0 && pthread_join(thread, NULL) == 0);
  if (!strcmp(event, "fork")) {
    if (fork() == 0) _exit(0);
    CHECK(wait(NULL) > 0);
  }
  AllocateSome(5);
  volatile char* const pages = table;
  for (size_t at = 0; at < kLargeBytes; at += 4096) pages[at] = 1;
  return block == MAP_FAILED;
}
