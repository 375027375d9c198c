// Sorts what a subgraph holds into the seven kinds of TFLite Micro's allocation table.
#pragma once

#include <array>

#include "hooks/graph/graph.h"

namespace tfmon {

// Requested bytes are what the structures need; used bytes, the blocks or arena space they were
// given.
std::array<KindUsage, kAllocationKindCount> MeasureMicroKinds(const Graph& graph);

}  // namespace tfmon
