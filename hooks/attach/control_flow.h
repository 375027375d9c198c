// Recognises code that is built with clang's control-flow integrity. Such code traps when it calls
// through a pointer that tfmon has replaced.
#pragma once

#include "hooks/tflite/abi.h"

namespace tfmon {

// By the functions that the context points to.
bool ChecksIndirectCalls(const abi::Context& context);
// The last defence, for a build that calls none of those through a pointer: by a kernel's own
// function, which may also be a mere jump of its own accord.
bool IsInJumpTable(const void* function);

}  // namespace tfmon
