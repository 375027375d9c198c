// ASan's shared runtime ends the process unless the first library in the loader's list has its
// name, since another could hide its malloc. tfmon hides nothing, so it bears such a name during
// that check. The option that turns the check off cannot be set from here: a program's own defaults
// win.
#include "shim/alloc/sanitizers.h"

#include <link.h>

extern "C" [[gnu::weak, gnu::visibility("default")]] void __asan_init();

namespace tfmon {
namespace {

struct Renamed {
  link_map* map;
  char* name;
};
constinit Renamed g_renamed{};

void RestoreName() {
  if (g_renamed.map != nullptr) g_renamed.map->l_name = g_renamed.name;
}

}  // namespace

// The check comes before any constructor. Only the resolver of an indirect function runs earlier,
// while the library is relocated, and it must call nothing.
extern "C" decltype(&RestoreName) tfmon_rename_for_asan() {
  static constinit char name[] = "libtfmon.so, passing every call on to libasan.so";
  if (__asan_init == nullptr) return RestoreName;
  for (link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
    if (map->l_ld != _DYNAMIC || map->l_name == name) continue;
    g_renamed = {map, map->l_name};
    map->l_name = name;
  }
  return RestoreName;
}

[[gnu::ifunc("tfmon_rename_for_asan"), gnu::visibility("hidden")]] void RestoreNameIndirectly();

void RestoreNameAfterAsansCheck() { RestoreNameIndirectly(); }

}  // namespace tfmon
