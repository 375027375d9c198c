// Runs one callback of a wrapped kernel inside its op's scope. The invoke of a node that the thread
// expects only stores who is running: see hooks/graph/steps.h.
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
void RunFree(abi::Context* context, void* user_data, const Kernel& kernel, void* own);

template <class... Own>
using InvokeFunction = int (*)(Own..., abi::Context*, abi::Node*);
// The arguments are in the original's order, so that they stay in their registers.
int RunInvoke(abi::Context* context, abi::Node* node, InvokeFunction<> invoke);
int RunInvoke(void* own, abi::Context* context, abi::Node* node, InvokeFunction<void*> invoke);

}  // namespace tfmon
