// A host that uses nothing from the C++ runtime loads a C++ plugin with RTLD_LOCAL.
// In the plugin new and delete must work, and a failed new must call its handler and throw.
#include <cstdint>
#include <exception>
#include <new>
#include <string>
#include <vector>

#include "tests/hosts/host.h"

#ifdef PLUGIN
static int handler_calls;

extern "C" int Run() {
  std::vector<std::string> lines(1000, std::string(100, 'x'));
  lines.resize(5000, lines[0]);
  std::set_new_handler([] {
    handler_calls++;
    std::set_new_handler(nullptr);
  });
  volatile size_t too_much = SIZE_MAX / 2 + 1;
  try {
    operator delete(operator new(too_much));
  } catch (const std::bad_alloc&) {
    CHECK(handler_calls == 1 && std::uncaught_exceptions() == 0);
    return static_cast<int>(lines.size());
  }
  return -1;
}
#else
int main() {
  void* plugin = OpenPlugin(RTLD_NOW | RTLD_LOCAL);
  auto Run = reinterpret_cast<int (*)()>(dlsym(plugin, "Run"));
  CHECK(Run && Run() == 5000);
  puts("ok");
}
#endif
