// Charges the mmap family's mappings to whoever is running. Addresses can be reused at once, so a
// mapping is forgotten before it is unmapped, and noted after it is made.
//
// These run in signal handlers, and inside allocators. So they leave the thread's scopes and
// pending counts alone, which the interrupted code may be changing.
#pragma once

#include <cstddef>
#include <cstdint>

#include "hooks/heap/thread_state.h"

namespace tfmon {

struct MapArguments {
  size_t bytes;
  int protection;
  int flags;
  int file;
  int64_t offset;
};

void OnMapped(void* address, const MapArguments& arguments, Call call);

// The mapping that began the range, so that mremap can carry its owner over.
Mapping OnUnmapping(void* address, size_t bytes);
void OnRemapped(void* address, size_t bytes, const Mapping& before);

// Before the mappings are reported. The thread must be inside tfmon.
void ApplyDeferredMappings();

}  // namespace tfmon
