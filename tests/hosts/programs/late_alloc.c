// Allocates in an atexit handler, in a library's destructor, and last of all in the flush of a
// custom stream, which exit() does after every destructor. All three must run and get memory.

#include "tests/hosts/host.h"

#ifdef PLUGIN
void (*at_unload)(void);
__attribute__((destructor)) static void Unload(void) { at_unload(); }
#else
static int steps;
static char* kept;

static void Step(void) {
  for (int i = 1; i <= 2000; i++) {
    char* block = malloc(i);
    CHECK(block);
    free(block);
  }
  steps++;
  kept = realloc(kept, 5000 * steps);
  CHECK(kept && strcmp(kept, "kept") == 0);
}

static ssize_t LastFlush(void* cookie, const char* text, size_t size) {
  (void)cookie;
  Step();
  CHECK(steps == 3);
  free(kept);
  return write(STDOUT_FILENO, text, size);
}

int main(void) {
  CHECK((kept = strdup("kept")));
  void* plugin = OpenPlugin(RTLD_NOW);
  void (**at_unload)(void) = FindSymbol(plugin, "at_unload");
  *at_unload = Step;
  CHECK(atexit(Step) == 0);
  PrintOkLast(LastFlush);
}
#endif
