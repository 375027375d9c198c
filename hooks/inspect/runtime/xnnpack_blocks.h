// Finds the blocks of a node of XNNPACK in a snapshot, and has hooks/xnnpack read them.
//
// The library logs each block that the kernel allocates, with its size, its phase and its order. A
// snapshot makes that log up afterwards. Pointers from the kernel give the blocks, the op that
// leads to a block gives its order, and a block's contents tell whether a prepare has made it.
#pragma once

#include "hooks/graph/graph.h"
#include "hooks/inspect/runtime/mirrored_heap.h"

namespace tfmon::inspect {

struct PartitionOutcome {
  bool is_read = false;
  bool has_plan = false;
  bool has_changed = false;  // Its workspace is newer than the walk of the heap.
  int64_t setup_bytes = 0;
};

// Gives the graph the node's partition, claims its memory, and charges its owners. The graph's
// arenas and tensors must have been claimed. The registry of graphs must be locked.
PartitionOutcome RecoverPartition(MirroredHeap& heap, Graph& graph, size_t node);

// The delegate's own object and the blocks that it points to, or none.
std::vector<LoggedBlock> BlocksOfDelegate(const MirroredHeap& heap, const abi::Node& node);

}  // namespace tfmon::inspect
