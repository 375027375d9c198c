// Loads a library by bare name through its own RUNPATH, and again by a $ORIGIN path.
// Both depend on who calls dlopen, and both must find the library.

#include "tests/hosts/host.h"

#ifdef PLUGIN
int Answer(void) { return 42; }
#else
static void Load(const char* name) {
  void* plugin = dlopen(name, RTLD_NOW);
  CHECK(plugin);
  int (*Answer)(void) = (int (*)(void))dlsym(plugin, "Answer");
  CHECK(Answer && Answer() == 42);
  CHECK(dlclose(plugin) == 0);
}

int main(void) {
  Load("libdlopen_runpath.so");
  Load("$ORIGIN/libdlopen_runpath.so");
  puts("ok");
}
#endif
