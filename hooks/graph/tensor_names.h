// The names of a model's tensors, which its interpreters share.
//
// A name points into the model. The runtime does not read it after the load, so a program whose
// weights are all packed can free the model unharmed. Names are therefore read during the load, and
// through the kernel afterwards. The registry of graphs must be locked.
#pragma once

#include "hooks/graph/graph.h"

namespace tfmon {

// At a subgraph's first node.
void ReadTensorNames(const Graph& graph);

// Gives 0 for a tensor that is absent or has no name.
BlobId NameOfTensor(const Graph& graph, int index);

// For any other text in the model.
BlobId NameInModel(const Graph& graph, const char* text);

}  // namespace tfmon
