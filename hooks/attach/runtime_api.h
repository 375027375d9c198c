// Tells through which interface a program uses a runtime, from what the loaded objects export and
// import. The names of the folders above a runtime's own package play no part.
#pragma once

#include <cstdint>

#include "buffer/format/footprint.h"
#include "buffer/format/model_facts.h"
#include "hooks/elf/loaded_object.h"

namespace tfmon {

struct RuntimeApi {
  Api api = Api::kUnknown;
  int features = 0;  // Of RuntimeFeature.
};

// All the objects must be readable, and the runtime is one of them.
RuntimeApi IdentifyApi(const LoadedObject& runtime, LoadedObjects objects);
bool HasPython(LoadedObjects objects);
ManagedHeap FindManagedHeap(LoadedObjects objects);

}  // namespace tfmon
