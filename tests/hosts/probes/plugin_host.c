// plugin_host PLUGIN: a C program that loads a plugin privately, as Python does, and calls Run.
#include "tests/hosts/host.h"

int main(int argc, char** argv) {
  CHECK(argc == 2);
  void* plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  CHECK(plugin);
  void (*run)(void) = FindSymbol(plugin, "Run");
  run();
}
