// Finds the objects that hold a TFLite runtime, and decides what tfmon may do with each. The thread
// must be inside tfmon.
#pragma once

#include "hooks/elf/loaded_object.h"
#include "hooks/graph/graph.h"

namespace tfmon {

// An ObjectTable::Visit.
void ExamineObject(const LoadedObject& object, LoadedObjects objects);

// All but the layout of the runtime whose code the context points to, and which is on the thread's
// stack. Its imports are redirected if its kernels are to be wrapped. Unless the context
// `is_proven`, that takes another sign of a runtime; if it points to no code, the key is null.
Runtime MeetRuntime(const abi::Context& context, bool is_proven);

// After a dlclose has unloaded the object that had this extent. No lock may be held.
void ForgetObject(AddressRange extent);

// At exit, so that a log without ops can say whether there was a runtime.
void LookForUnusedRuntime();

}  // namespace tfmon
