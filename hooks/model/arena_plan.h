// Works out, from a subgraph's tensors and execution plan, what fills its two arenas.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "hooks/graph/graph.h"
#include "hooks/graph/partition.h"

namespace tfmon {

BlockPlan ReadArenaPlan(const Graph& graph);
// All of its tensors are alive at every step.
BlockPlan ReadPersistentPlan(const Graph& graph);

// Tells whether a block is one of a subgraph's two arenas, from the words of its ArenaPlanner.
inline constexpr uintptr_t kArenaAlignment = 64;

// kArenaHead, kArenaTail or none. The graph must be alive.
std::optional<AccountKind> ArenaKindOf(const Graph& graph, uintptr_t address, uint64_t bytes);

// For a snapshot: the arenas that the planner holds now, by kind.
std::map<AccountKind, ArenaBlock> FindArenas(const Graph& graph);

}  // namespace tfmon
