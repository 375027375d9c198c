// The functions that the library's exports stand in front of, and the first call, which finds them.
// The allocator is the next in link order, unless mimalloc was asked for.
#pragma once

#include <pthread.h>

#include "shim/alloc/allocator_functions.h"

namespace tfmon {

// Set beside a sanitizer, and with TFMON_RECORD=off. Calls are then passed on as tail calls, so
// that the next function sees the true caller.
[[gnu::visibility("hidden")]] extern constinit bool g_only_forwards;

// The other functions that come next in link order.
struct NextCalls {
  int (*create_thread)(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
  int (*register_fork_handlers)(void (*)(), void (*)(), void (*)(), void*);
  int (*close_library)(void*);
  void (*finalize)(void*);
};
[[gnu::visibility("hidden")]] extern constinit NextCalls g_next_calls;

// What the program's calls reach, where that is not this library. A program with a realloc or a
// free of its own seldom has the rarer forms, and expects the C library's to call it.
struct ProgramsFunctions {
  decltype(AllocatorFunctions::realloc) realloc;
  decltype(AllocatorFunctions::free) free_for_sized;
};
[[gnu::visibility("hidden")]] extern constinit ProgramsFunctions g_programs;

// Finds the next allocator and opens the recorder, once. It can run before any constructor.
void EnsureRecorderOpen();

// Whether a call of malloc by the program comes through this library. The thread must be inside
// tfmon.
bool SeesProgramsMalloc();

}  // namespace tfmon
