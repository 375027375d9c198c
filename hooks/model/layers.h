// Writes a subgraph's layers and plans into the capture. Interpreters of one model share these, so
// they are those of the one that has held the most.
#pragma once

#include "hooks/graph/graph.h"

namespace tfmon {

// With the registry locked, and the graph known to be alive.
void DescribeLayers(Graph& graph);

}  // namespace tfmon
