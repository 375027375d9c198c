// Counts the live graphs by the size that a copy of their execution plan would have, so that most
// mallocs are known at once not to be one. It takes no lock.
#pragma once

#include <array>
#include <cstddef>

#include "buffer/os/sync.h"
#include "hooks/graph/graph.h"

namespace tfmon {

class PlanSizes {
 public:
  // The array that a delegate asks for: a count, and the nodes.
  bool MayBeArray(size_t bytes) const {
    return bytes % sizeof(int) == 0 && (Load(counts_[PlaceOf(bytes)]) | Load(unknown_count_)) != 0;
  }
  // The vector in which a subgraph saves its plan, just before its first delegate.
  bool MayBeSaved(size_t bytes) const {
    return bytes % sizeof(int) == 0 && Load(awaiting_[PlaceOf(bytes + sizeof(int))]) != 0;
  }

  // These four move a graph through its stages.
  void Begin(Graph& graph) { Move(graph, GraphStage::kBuilding, 0); }
  // A node has come or gone. `is_models`: it is the next of the model's own.
  void OnNodesChanged(Graph& graph, size_t node_count, bool is_models) {
    if (graph.HasBegunToEnd()) return;
    const GraphStage changing =
        graph.AwaitsDelegate() ? GraphStage::kChanging : GraphStage::kChangingAgain;
    Move(graph,
         is_models && graph.stage == GraphStage::kBuilding ? GraphStage::kBuilding : changing,
         node_count);
  }
  void MakeReady(Graph& graph) {
    if (!graph.HasBegunToEnd()) Move(graph, GraphStage::kReady, graph.reader.Plan().size());
  }
  void End(Graph& graph) { Move(graph, GraphStage::kEnded, 0); }

 private:
  void Count(const Graph& graph, int change) {
    if (graph.runtime->access != Access::kWrapped || graph.HasBegunToEnd()) return;
    int& count = graph.IsPlanSizeKnown() ? counts_[PlaceOf(graph.plan_bytes)] : unknown_count_;
    __atomic_fetch_add(&count, change, __ATOMIC_RELAXED);
    if (graph.AwaitsDelegate())
      __atomic_fetch_add(&awaiting_[PlaceOf(graph.plan_bytes)], change, __ATOMIC_RELAXED);
  }

  void Move(Graph& graph, GraphStage stage, size_t node_count) {
    Count(graph, -1);
    Store(graph.plan_bytes, sizeof(int) * (1 + node_count));
    Store(graph.stage, stage);
    Count(graph, 1);
  }

  static constexpr size_t kPlaces = 1024;
  static size_t PlaceOf(size_t bytes) { return bytes / sizeof(int) % kPlaces; }

  std::array<int, kPlaces> counts_{};
  std::array<int, kPlaces> awaiting_{};
  int unknown_count_ = 0;
};

}  // namespace tfmon
