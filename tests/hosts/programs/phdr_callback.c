// One thread allocates inside dl_iterate_phdr callbacks, holding the loader's lock, while another
// allocates and loads and unloads a library. Neither may deadlock.
#include <link.h>
#include <stdatomic.h>

#include "tests/hosts/host.h"

#ifdef PLUGIN
__attribute__((constructor)) static void Load(void) { free(malloc(1000)); }
#else
static atomic_int stop;

static int Visit(struct dl_phdr_info* object, size_t size, void* unused) {
  (void)size;
  (void)unused;
  char* name = strdup(object->dlpi_name);
  CHECK(name);
  free(name);
  return 0;
}

static void* Walk(void* unused) {
  while (!stop) {
    for (int i = 0; i < 20; i++) dl_iterate_phdr(Visit, NULL);
    usleep(50);
  }
  return unused;
}

int main(void) {
  pthread_t thread = StartThread(Walk, NULL);
  for (int i = 0; i < 400; i++) {
    void* plugin = OpenPlugin(RTLD_NOW);
    for (int j = 0; j < 50; j++) free(malloc(1 + 100 * j));
    CHECK(dlclose(plugin) == 0);
  }
  stop = 1;
  JoinThread(thread);
  puts("ok");
}
#endif
