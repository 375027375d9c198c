// One step for each node of a graph: all that its invoke needs, ready to be copied. Each step names
// the next, so a thread that runs a plan knows which node to expect and looks nothing up.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <span>
#include <vector>

#include "hooks/heap/thread_state.h"

namespace tfmon {

struct Graph;

// The detail is the node's address. It is null for a node that has not run yet, and for the plan's
// first and last, which begin and end the graph's invoke.
struct Step : DeferredCall {
  // A call is timed if its number has none of these bits.
  uint8_t untimed_mask = 0;
  // The same, or 0 if the op has ever allocated, since its tensors are then checked as it returns.
  uint8_t plain_mask = 0;
  const DeferredCall* next = &kNoDeferredCall;
  const int* live_interpreters =
      nullptr;  // Of the model. With several, calls are counted atomically.
  Graph* graph = nullptr;
};

// A thread whose invoke was cancelled still expects a step. So steps are cleared, but never freed.
class Steps {
 public:
  bool AreLinked() const { return !linked_.empty(); }
  Step& operator[](size_t node) const { return linked_[node]; }

  void Clear() {
    for (Step& step : linked_) Store(step.detail, nullptr);
    linked_ = {};
  }

  // The steps must be clear. The thread must be inside tfmon.
  template <class IsWrapped>
  void Link(std::span<const int> plan, size_t node_count, IsWrapped is_wrapped) {
    if (node_count > all_.size()) {
      // Doubling keeps the arrays that are left behind smaller than the one in use.
      const size_t count = std::max(node_count, 2 * all_.size());
      if (!HasRoomFor(count * sizeof(Step))) return;
      all_ = arrays_.emplace_front(count);
    }
    linked_ = all_.first(node_count);
    const DeferredCall* next = &kNoDeferredCall;
    for (auto node = plan.rbegin(); node != plan.rend(); ++node) {
      if (static_cast<size_t>(*node) >= node_count || !is_wrapped(*node)) continue;
      linked_[*node].next = next;
      next = &linked_[*node];
    }
  }

 private:
  std::forward_list<std::vector<Step>> arrays_;
  std::span<Step> all_;  // The newest of those.
  std::span<Step> linked_;
};

}  // namespace tfmon
