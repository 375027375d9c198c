// Runs the host on mimalloc, with glibc's semantics. mimalloc is loaded privately: linking it would
// hand it the operator new of every C++ module that the host loads later.
#pragma once

#include "buffer/os/pages.h"
#include "hooks/elf/loaded_object.h"

namespace tfmon {

// At start, inside tfmon. False if it is not installed, or cannot be used safely.
bool RunHostOnMimalloc(LoadedObjects objects);

// After each mmap, and before each munmap. They tell mimalloc's blocks from glibc's.
void NoteMappingForMimalloc(AddressRange range, const void* caller);
void NoteUnmappingForMimalloc(AddressRange range);

}  // namespace tfmon
