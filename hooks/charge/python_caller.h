// The Python frames that called the thread's present invoke. They hold still until it returns, so
// they are read once for each invoke and not for each block: finding a line is slow.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "hooks/inspect/graph.h"
#include "hooks/python/cpython.h"
#include "hooks/thread/scopes.h"

namespace tfmon {

class PythonCaller {
 public:
  // It changes when the frames do. 0 unless they have been noted during this invoke.
  uint32_t StampOf(const ThreadState& thread) const {
    const Scope* invoke = OutermostInvoke(thread);
    return invoke != nullptr && IdentityOf(*invoke) == invoke_ ? stamp_ : 0;
  }

  // Returns their stamp, or 0 if they can change, as those of an op's callback do.
  uint32_t Note(const ThreadState& thread, std::span<const CPython::Frame> frames) {
    const Scope* invoke = OutermostInvoke(thread);
    if (invoke == nullptr || frames.front().height <= invoke->stack_limit ||
        frames.front().height == UINTPTR_MAX) {
      return 0;
    }
    const auto is_same = [](const CPython::Frame& a, const CPython::Frame& b) {
      return a.entry == b.entry;
    };
    if (!std::equal(frames.begin(), frames.end(), frames_.begin(), frames_.end(), is_same)) {
      ++stamp_;
      users_line_ = 0;
    }
    frames_.assign(frames.begin(), frames.end());
    invoke_ = IdentityOf(*invoke);
    invoke_height_ = invoke->stack_limit;
    return stamp_;
  }

  // Those that were noted last.
  std::span<const CPython::Frame> frames() const { return frames_; }
  uintptr_t invoke_height() const { return invoke_height_; }

  // Keeps the user's line among the noted frames. It is 0 whenever they have changed.
  uint64_t& users_line() { return users_line_; }

 private:
  struct Identity {
    const Graph* graph = nullptr;
    uint32_t generation = 0;
    uint64_t invokes = 0;

    bool operator==(const Identity&) const = default;
  };

  static Identity IdentityOf(const Scope& invoke) {
    return {invoke.graph, Load(invoke.graph->generation), invoke.graph->invokes};
  }

  // Only while an op runs: after a cancel the invoke's scope is open, but Python has gone on.
  static const Scope* OutermostInvoke(const ThreadState& thread) {
    const Scope* invoke = nullptr;
    for (const Scope& scope : std::span(thread.scopes, thread.depth)) {
      if (invoke != nullptr && scope.kind == ScopeKind::kKernel) return invoke;
      if (invoke == nullptr && scope.kind == ScopeKind::kGraph) invoke = &scope;
    }
    return nullptr;
  }

  Identity invoke_;
  uintptr_t invoke_height_ = 0;
  uint32_t stamp_ = 0;
  uint64_t users_line_ = 0;
  std::vector<CPython::Frame> frames_;
};

}  // namespace tfmon
