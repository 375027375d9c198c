// A C program, like a Python interpreter, that may later load modules with their own newer
// libstdc++. No libstdc++ may be loaded yet, because the first one loaded serves them all.
#include <link.h>

#include "tests/hosts/host.h"

static int IsCxxRuntime(struct dl_phdr_info* object, size_t size, void* unused) {
  (void)size;
  (void)unused;
  return strstr(object->dlpi_name, "libstdc++.so") != NULL;
}

int main(void) {
  free(malloc(100));
  CHECK(dl_iterate_phdr(IsCxxRuntime, NULL) == 0);
  puts("ok");
}
