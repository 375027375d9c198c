// Gives each of XNNPACK's blocks to the layer from whose op pointers lead to it.
#pragma once

#include <map>

#include "hooks/graph/graph.h"
#include "hooks/xnnpack/tables.h"

namespace tfmon {

// An operator's own structures are smaller than this. The largest known is 4,224 bytes.
inline constexpr size_t kLargestStructure = 16384;

// `layers` is by node. The partition's steps must have their nodes. It gets the named ranges.
void GiveBlocksToLayers(Graph& graph, const XnnpackTables& tables, Partition& partition,
                        std::map<int, DelegatedLayer>& layers);

// Names the data of the resource variables that the kernel has created.
void NameVariables(Partition& partition);

}  // namespace tfmon
