// Loads a library with RTLD_DEEPBIND, which binds it straight to libc's malloc and free.
// Blocks must pass freely between the library, libc and the program.

#include "tests/hosts/host.h"

#ifdef PLUGIN
char* Trade(char* given) {
  char* copy = strdup(given);
  char* result = malloc(100);
  CHECK(copy && result);
  strcpy(result, copy);
  free(copy);
  free(given);
  return result;
}
#else
int main(void) {
  void* plugin = OpenPlugin(RTLD_NOW | RTLD_DEEPBIND);
  char* (*Trade)(char*) = (char* (*)(char*))FindSymbol(plugin, "Trade");
  for (int i = 0; i < 1000; i++) {
    char* given = malloc(100);
    CHECK(given);
    char* result = realloc(Trade(strcpy(given, "parcel")), 500);
    CHECK(result && strcmp(result, "parcel") == 0);
    free(result);
  }
  puts("ok");
}
#endif
