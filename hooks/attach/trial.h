// For `tfmon try`: times each outermost invoke, and sums the hashes of its outputs. A sum does not
// depend on the order in which threads or workers take their inputs.
#pragma once

#include "hooks/graph/graph.h"
#include "hooks/heap/thread_state.h"

namespace tfmon {

void BeginTrialInvoke();
void EndTrialInvoke(ThreadState& thread, const Graph& graph);

}  // namespace tfmon
