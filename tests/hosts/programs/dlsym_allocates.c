// Has a dlsym that allocates, as glibc's did before 2.34. A preload that looks up the next malloc
// on its first call is re-entered before it has one.
#include "tests/hosts/host.h"

void* dlsym(void* handle, const char* name) {
  static void* state;
  if (!state) state = calloc(1, 32);  // Like glibc, it copes with a refusal.
  free(malloc(100));
  void* (*real)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
  // Must be a tail call: RTLD_NEXT goes by the return address.
  return real(handle, name);
}

int main(void) {
  ChurnAllSizes();
  puts("ok");
}
