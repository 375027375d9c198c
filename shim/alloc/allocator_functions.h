// The tables through which the exported functions reach the real allocator.
#pragma once

#include <cstddef>

namespace tfmon {

struct AllocatorFunctions {
  void* (*malloc)(size_t);
  void (*free)(void*);
  void* (*calloc)(size_t, size_t);
  void* (*realloc)(void*, size_t);
  int (*posix_memalign)(void**, size_t, size_t);
  void* (*aligned_alloc)(size_t, size_t);
  void* (*memalign)(size_t, size_t);
  void* (*valloc)(size_t);
  void* (*pvalloc)(size_t);
  size_t (*malloc_usable_size)(void*);
};

// Until the first call these are stand-ins that start the recorder, so no caller checks for that.
[[gnu::visibility("hidden")]] extern constinit AllocatorFunctions g_real;
// The next in link order, whatever g_real is. Null before the first call.
[[gnu::visibility("hidden")]] extern constinit AllocatorFunctions g_next;

}  // namespace tfmon
