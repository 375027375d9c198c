// Turns XNNPACK's ops into layers of the model, and its plan into one of the model's tensors.
#pragma once

#include "hooks/graph/graph.h"

namespace tfmon {

// Fills in what the partition of this node says is read from its blocks. With the registry locked.
void ReadPartition(Graph& graph, size_t node, Partition& partition);

}  // namespace tfmon
