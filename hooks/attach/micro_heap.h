// Notices TFLite Micro, and reads the arenas that it has on the heap.
//
// Micro never calls the allocator, and none of its kernels is wrapped. An arena is read at the last
// moment at which both it and its model are there: before either is freed, or at exit. So a process
// that has Micro shows its large frees to this file. The thread must be inside tfmon.
#pragma once

#include <cstddef>

#include "hooks/elf/loaded_object.h"

namespace tfmon {

// For each new object. It costs one look-up of a symbol.
void LookForMicro(const LoadedObject& object);

// The block is no longer in the block map, but has yet to be freed. No lock may be held.
void ReadMicroBeforeFree(const void* block, size_t bytes);

// With `searches_text`, it also looks for a Micro that exports no symbol. No lock may be held.
void ReadLiveMicroArenas(bool searches_text);

}  // namespace tfmon
