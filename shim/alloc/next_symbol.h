// Finds the function that one of the library's exports stands in front of.
#pragma once

#include <dlfcn.h>

#include "buffer/os/sync.h"

namespace tfmon {

// Points `function` at the next definition of `name` in link order, if there is one.
template <class Function>
void FindNext(Function& function, const char* name) {
  if (void* next = dlsym(RTLD_NEXT, name)) Store(function, reinterpret_cast<Function>(next));
}

}  // namespace tfmon
