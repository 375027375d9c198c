// Records a subgraph's resource variables and the buffers that the program gave its tensors.
#pragma once

#include "hooks/graph/graph.h"

namespace tfmon {

// After an invoke that followed a prepare. With the registry locked.
void NoteHoldings(Graph& graph);

}  // namespace tfmon
