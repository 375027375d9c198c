// Finds a runtime's SubgraphLayout. The class differs in every release, so each member is found by
// what it must hold.
#pragma once

#include <cstddef>
#include <variant>

#include "buffer/format/layout.h"
#include "buffer/record/block_map.h"
#include "hooks/tflite/subgraph_reader.h"

namespace tfmon {

// That a wrapper of malloc, or an operator new, is expected to put before a block.
inline constexpr size_t kMostHeaderBytes = 128;

// What is known of a subgraph's nodes. A delegate can ask for the first two. While a node is being
// added, there is only the block that the thread allocated before this one.
struct NodesSeen {
  const abi::Node* first = nullptr;
  size_t bytes_apart = 0;  // 0 if there is only one.
  const void* latest_block = nullptr;
};

// A new node gets its inputs, outputs, intermediates and temporaries, in that order, and then its
// init is called. True if the last node waits for its temporaries, and has `latest_block` as its
// intermediates: this thread is then the one that adds it. Only the vector's words must be mapped.
bool IsAddingNode(const SubgraphLayout& layout, const uintptr_t* nodes, const void* latest_block);

// SubgraphLayout::plan, or 0 while the plan is empty.
size_t FindPlan(const SubgraphLayout& layout, const SubgraphReader& reader);

// The layout, or the check that failed. The context may be another thread's, or freed.
std::variant<SubgraphLayout, Limitation> FindSubgraphLayout(const BlockMap& blocks,
                                                            const abi::Context* context,
                                                            NodesSeen seen);

// The same for a snapshot, which has seen no call on the Subgraph and knows nothing of its nodes.
std::variant<SubgraphLayout, Limitation> FindLayoutOfBuiltSubgraph(const BlockMap& blocks,
                                                                   const abi::Context* context);

}  // namespace tfmon
