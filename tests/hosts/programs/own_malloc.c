// Brings its own malloc, calloc, realloc and free, as glibc permits. libc and a loaded library
// must use them too, and no block from any other allocator may reach them.
#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>

#include "tests/hosts/host.h"

#ifdef PLUGIN
void* Make(void) { return malloc(100); }
#else
enum { kHeader = 16, kCapacity = 64 << 20 };
static _Alignas(kHeader) char arena[kCapacity];
static atomic_size_t used;

static int IsMine(void* block) { return (uintptr_t)block - (uintptr_t)arena < kCapacity; }

void* malloc(size_t size) {
  if (size < kCapacity) {
    size_t span = kHeader + (size / kHeader + 1) * kHeader;
    size_t start = atomic_fetch_add(&used, span);
    if (start + span <= kCapacity) {
      memcpy(arena + start, &size, sizeof size);
      return arena + start + kHeader;
    }
  }
  errno = ENOMEM;
  return NULL;
}

void free(void* block) { CHECK(!block || IsMine(block)); }

// The arena is never reused, so new blocks are already zero.
void* calloc(size_t count, size_t size) {
  return malloc(size && count > kCapacity / size ? kCapacity : count * size);
}

void* realloc(void* old, size_t size) {
  CHECK(!old || IsMine(old));
  void* block = malloc(size);
  if (block && old) {
    size_t old_size;
    memcpy(&old_size, (char*)old - kHeader, sizeof old_size);
    memcpy(block, old, old_size < size ? old_size : size);
  }
  return block;
}

int main(void) {
  char* text;
  CHECK(IsMine(strdup("text")) && IsMine(strndup("text", 2)));
  CHECK(asprintf(&text, "%500d", 1) == 500 && IsMine(text));
  CHECK(IsMine(reallocarray(text, 100, 10)));
  void* plugin = OpenPlugin(RTLD_NOW);
  void* (*Make)(void) = (void* (*)(void))dlsym(plugin, "Make");
  CHECK(Make && IsMine(Make()));
  CHECK(dlclose(plugin) == 0);
  puts("ok");
}
#endif
