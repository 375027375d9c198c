// Points a runtime's imports of malloc and operator new at versions that know who is calling.
//
// A replacement passes each call on to the function that the import would have reached, so a block
// is still freed by the allocator, or the wrapper, that it came from.
#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "hooks/elf/loaded_object.h"

namespace tfmon {

// One function that a runtime imports, and the shim's version of it.
struct Redirect {
  const char* name;
  const void* replacement;
  void** original;  // Where to keep what the import was; null if the replacement needs none.
  const void* shortcut = nullptr;  // Serves instead if the import is a mere wrapper of malloc.
  const void* wrapper = nullptr;   // What the replacement calls, if not tfmon's own function.
};

// The thread must be inside tfmon. The table of objects guards the state.
class ImportRedirects {
 public:
  // At start, before anything else. The first is malloc's.
  void Configure(std::vector<Redirect> redirects) { lists_ = new Lists{std::move(redirects), {}}; }

  // These four need the table of objects locked. `is_all`: the objects are all that are loaded.
  void SetIsRuntime(const LoadedObject& object, bool is_runtime);
  bool IsRuntime(const LoadedObject& object) const;
  void ApplyTo(LoadedObjects objects, bool is_all);
  bool IsMallocRedirected(const LoadedObject& object) const;

  // It locks the table. A runtime's imports are left until its first interpreter, since the library
  // that holds TFLite may hold all of TensorFlow too.
  void Apply();
  // It locks the table too. The object that had this extent is unloaded.
  void Forget(AddressRange extent);

 private:
  struct Import {
    void** slot;
    const Redirect* redirect;
  };
  struct RuntimeObject {
    bool was_there_at_start = false;
    std::optional<std::vector<Import>> imports_left;  // None until its imports have been read.
  };
  struct Lists {
    std::vector<Redirect> redirects;
    std::map<uintptr_t, RuntimeObject> runtimes;  // By start.
  };

  std::vector<Import> ImportsToRedirect(const LoadedObject& object) const;

  Lists* lists_ = nullptr;
  int attempts_left_ = 0;
};

[[gnu::visibility("hidden")]] extern constinit ImportRedirects g_import_redirects;

// Whether no wrapper comes between the object's calls of malloc and free and tfmon.
bool ReachesTfmonFirst(const LoadedObject& object);

}  // namespace tfmon
