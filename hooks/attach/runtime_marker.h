// Tells whether an object holds a TFLite runtime, however it was built and stripped.
#pragma once

#include "hooks/elf/loaded_object.h"

namespace tfmon {

// By the symbols that it exports, or its name. This costs nothing, and misses most static links.
bool IsNamedLikeRuntime(const LoadedObject& object);

// False for an object that is too small, or is tfmon, the C library or the loader.
bool MayHoldRuntime(const LoadedObject& object);

// By the text of an error message. It reads the object's constants, up to a limit.
bool HasRuntimesText(const LoadedObject& object);
// The same search for another constant, of up to 36 characters.
bool HasText(const LoadedObject& object, std::string_view marker);

}  // namespace tfmon
