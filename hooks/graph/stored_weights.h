// Tells which of a subgraph's tensors are weights: constants, and what is unpacked from them.
#pragma once

#include <span>

#include "hooks/graph/graph.h"

namespace tfmon {

// The DEQUANTIZE or DENSIFY that makes the tensor from a constant, or -1.
int UnpackerOf(Graph& graph, int tensor);
// What that node reads. The tensor must have an unpacker.
int SourceOf(Graph& graph, int tensor);
// The constant that the tensor is, or is unpacked from. Null if there is none.
const abi::Tensor* StoredFormOf(Graph& graph, int tensor);
// What the node makes in the persistent arena, other than variables.
int64_t PersistentBytesOf(const Graph& graph, const abi::Node& node);
// Of the nodes' constants, each counted once.
int64_t StoredBytesOf(const Graph& graph, std::span<const int> nodes);

}  // namespace tfmon
