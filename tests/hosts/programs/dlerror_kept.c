// dlerror() must be empty when main starts, and must keep a pending message across allocations,
// which any successful dlsym or dlopen in between would clear.
#include "tests/hosts/host.h"

static void* Exercise(void* unused) {
  CHECK(dlerror() == NULL);
  CHECK(dlsym(RTLD_DEFAULT, "no_such_symbol") == NULL);
  ChurnAllSizes();
  free(aligned_alloc(64, 64));
  free(valloc(100));
  const char* message = dlerror();
  CHECK(message && strstr(message, "no_such_symbol"));
  ChurnAllSizes();
  CHECK(strstr(message, "no_such_symbol"));
  CHECK(dlerror() == NULL);
  return unused;
}

int main(void) {
  Exercise(NULL);
  JoinThread(StartThread(Exercise, NULL));
  puts("ok");
}
