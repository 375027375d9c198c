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

  void Count(const Graph& graph, int change) {
    if (graph.runtime->access != Access::kWrapped) return;
    int& count = graph.is_plan_size_known ? counts_[PlaceOf(graph.plan_bytes)] : unknown_count_;
    __atomic_fetch_add(&count, change, __ATOMIC_RELAXED);
    if (graph.awaits_delegate)
      __atomic_fetch_add(&awaiting_[PlaceOf(graph.plan_bytes)], change, __ATOMIC_RELAXED);
  }

  // While nodes come and go.
  void Set(Graph& graph, size_t node_count, bool is_known) {
    Change(graph, node_count, is_known && graph.is_plan_size_known, graph.awaits_delegate);
  }
  // Once a delegate has been applied, or the interpreter has run.
  void Settle(Graph& graph) { Change(graph, graph.reader.Plan().size(), true, false); }

 private:
  void Change(Graph& graph, size_t node_count, bool is_known, bool awaits_delegate) {
    Count(graph, -1);
    Store(graph.plan_bytes, sizeof(int) * (1 + node_count));
    Store(graph.is_plan_size_known, is_known);
    Store(graph.awaits_delegate, awaits_delegate);
    Count(graph, 1);
  }

  static constexpr size_t kPlaces = 1024;
  static size_t PlaceOf(size_t bytes) { return bytes / sizeof(int) % kPlaces; }

  std::array<int, kPlaces> counts_{};
  std::array<int, kPlaces> awaiting_{};
  int unknown_count_ = 0;
};

}  // namespace tfmon
