// Loads a library that needs most of glibc's spare static TLS, as OpenMP and GL drivers do. It
// fails to load if a preload's own dlopen has used that up.
#include "tests/hosts/host.h"

enum { kBytes = 1400 };

#ifdef PLUGIN
static __thread char state[kBytes] __attribute__((tls_model("initial-exec")));

char* State(void) { return state; }
#else
int main(void) {
  ChurnAllSizes();
  char* (*state)(void) = FindSymbol(OpenPlugin(RTLD_NOW), "State");
  memset(state(), 1, kBytes);
  puts("ok");
}
#endif
