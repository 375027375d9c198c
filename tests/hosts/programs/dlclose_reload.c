// Loads and unloads a library many times, keeping blocks it allocated (one until exit).
// The library must really unload each time, and its blocks must outlive it.

#include "tests/hosts/host.h"

#ifdef PLUGIN
static int calls;
static __thread int thread_calls;

int* Make(void) {
  int* block = malloc(sizeof *block);
  CHECK(block);
  *block = ++calls + ++thread_calls;
  return block;
}
#else
enum { kRounds = 100 };
static int* kept[kRounds];

int main(void) {
  for (int i = 0; i < kRounds; i++) {
    void* plugin = OpenPlugin(RTLD_NOW);
    int* (*Make)(void) = (int* (*)(void))FindSymbol(plugin, "Make");
    kept[i] = Make();
    CHECK(dlclose(plugin) == 0);
  }
  for (int i = 0; i < kRounds; i++) CHECK(*kept[i] == 2);
  for (int i = 1; i < kRounds; i++) free(kept[i]);
  puts("ok");
}
#endif
