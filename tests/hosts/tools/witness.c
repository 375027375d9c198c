// A preload that counts calls in the plainest way, as a second opinion on tfmon's totals. It keeps
// three uint64 in witness.<pid>, in the directory at start: allocations, frees and bytes.
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>

#include "tests/hosts/host.h"

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* block, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void* __libc_pvalloc(size_t size);
void __libc_free(void* block);

enum Counter { kAllocations, kFrees, kBytes, kCounters };
static _Atomic uint64_t* counters;
static pid_t owner;

__attribute__((constructor)) static void Start(void) {
  if (counters) return;
  owner = getpid();
  char name[32];
  snprintf(name, sizeof name, "witness.%d", owner);
  const int file = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
  CHECK(ftruncate(file, kCounters * sizeof *counters) == 0);
  counters = mmap(NULL, kCounters * sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  CHECK(counters != MAP_FAILED && close(file) == 0);
}

static void Add(enum Counter counter, uint64_t amount) {
  Start();
  if (getpid() == owner) counters[counter] += amount;
}

static void* Count(void* block, size_t size) {
  if (!block) return NULL;
  Add(kAllocations, 1);
  Add(kBytes, size);
  return block;
}

void* malloc(size_t size) { return Count(__libc_malloc(size), size); }
void* calloc(size_t count, size_t size) { return Count(__libc_calloc(count, size), count * size); }
void* memalign(size_t alignment, size_t size) {
  return Count(__libc_memalign(alignment, size), size);
}
void* aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }
void* valloc(size_t size) { return memalign(getpagesize(), size); }
void* pvalloc(size_t size) { return Count(__libc_pvalloc(size), size); }

int posix_memalign(void** result, size_t alignment, size_t size) {
  if (alignment < sizeof(void*) || (alignment & (alignment - 1))) return EINVAL;
  void* block = memalign(alignment, size);
  if (!block) return ENOMEM;
  *result = block;
  return 0;
}

void* realloc(void* old, size_t size) {
  void* block = __libc_realloc(old, size);
  if (old && (block || size == 0)) Add(kFrees, 1);
  return Count(block, size);
}

void free(void* block) {
  if (block) Add(kFrees, 1);
  __libc_free(block);
}
