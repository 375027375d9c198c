// Runs one callback of a wrapped kernel inside its op's scope. An invoke stores little more than
// which node is running: its scope is opened when the thread next comes into tfmon, if it does.
//
// A kernel can throw. These frames must then have no clean-up to run, because the host's unwinder
// cannot drive this library's private C++ runtime; the scope is closed later, as an abandoned one.
#pragma once

#include "hooks/tflite/abi.h"

namespace tfmon {

// One kernel of a runtime's, as it was before tfmon wrapped it.
// Init is never wrapped, and is null here.
struct Kernel {
  abi::Callbacks original;
  abi::CallbacksWithData original_with_data;  // These win where they are set.

  bool operator==(const Kernel&) const = default;
};

// `own` is the first argument of Kernel::original_with_data.
int RunPrepare(abi::Context* context, abi::Node* node, const Kernel& kernel, void* own);
int RunInvoke(abi::Context* context, abi::Node* node, const Kernel& kernel, void* own);
void RunFree(abi::Context* context, void* user_data, const Kernel& kernel, void* own);

}  // namespace tfmon
