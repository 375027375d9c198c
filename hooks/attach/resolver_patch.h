// Steps in between a runtime and its op resolvers, so that every kernel is handed out wrapped.
#pragma once

#include <cstdint>

#include "hooks/elf/loaded_object.h"

namespace tfmon {

// Both run under the loader's lock, which is all that guards their state.

// `table` is MutableOpResolver's. True if its functions were not known before.
bool AddResolver(const uintptr_t* table);
// Subclasses repeat the two functions in tables of their own, in any object.
void PatchResolverTables(const LoadedObject& object);

}  // namespace tfmon
