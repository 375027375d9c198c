// Finds tflite::MutableOpResolver's table of virtual functions in a stripped object.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "hooks/elf/loaded_object.h"

namespace tfmon {

// Where the object may keep such tables.
std::vector<std::span<uintptr_t>> TableAreasOf(const LoadedObject& object);

// The table's first slot, or null. Its first two are the two FindOp functions.
const uintptr_t* FindResolverTable(const LoadedObject& object);

}  // namespace tfmon
