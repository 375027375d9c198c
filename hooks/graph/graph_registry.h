// Keeps a Graph for each of the runtimes' subgraphs, from its first node to its end.
//
// Nothing announces that end, so two blocks are watched:
//
//   ~Subgraph:  free(first node's intermediates)  ...kernels' free...  operator delete(this)
//               `-> no longer read outside a call                      `-> ended
//
// A program's own operator delete may never call free. The graph is then ended at the thread's next
// call that cannot be part of the destructor: see EndDying.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "buffer/os/scatter.h"
#include "hooks/graph/graph.h"
#include "hooks/graph/model_identity.h"
#include "hooks/graph/plan_sizes.h"
#include "hooks/graph/runtime_table.h"
#include "hooks/heap/thread_state.h"
#include "hooks/tflite/caller_words.h"

namespace tfmon {

// The thread must be inside tfmon, except for Find.
class GraphRegistry {
 public:
  // Null for a subgraph that tfmon leaves alone.
  [[gnu::always_inline]] Graph* Find(ThreadState& thread, const abi::Context* context) {
    Graph* graph = Load(RecentFor(context), __ATOMIC_ACQUIRE);
    if (graph != nullptr && Load(graph->context, __ATOMIC_ACQUIRE) == context) [[likely]]
      return graph;
    return LookUp(thread, context);
  }

  // During a call on the subgraph. Null, with a note, if it cannot be followed.
  Graph* Add(ThreadState& thread, Runtime& runtime, const abi::Context& context);
  // During a call on a subgraph at the graph's address: whether it is another, because the end of
  // the first was not seen. The graph is then ended.
  bool EndIfReplaced(ThreadState& thread, Graph& graph);
  // For a block that the block map marks as watched.
  void OnWatchedFree(ThreadState& thread, const void* address);
  // The same, before the program's wrapper gets it. The block is counted when that frees it.
  bool MayBeWatchedBeforeWrapper(const void* address) const {
    return Load(watched_before_wrapper_[PlaceOf(address)]) != 0;
  }
  void OnFreeToWrapper(ThreadState& thread, const void* address);
  // Call it only where the thread cannot be in the destructor of a Subgraph, or in an op.
  void EndDying(ThreadState& thread);

  // With the registry locked. Null unless the graph is alive; it stays so until the unlock.
  Graph* Resolve(GraphHandle handle);
  // The same for the next whose Subgraph or context the words point to, which it takes off them.
  // It may be another thread's. For a runtime that is not redirected, this goes by the signs that
  // tfmon has seen.
  Graph* NextAmong(CallerWords& words);

  // With the registry locked. True without a look if there have been too many graphs at once.
  template <class Predicate>
  bool MayHaveAny(Predicate holds) const {
    return graph_count_ > first_graphs_.size() ||
           std::any_of(first_graphs_.begin(), first_graphs_.begin() + graph_count_,
                       [&](Graph* graph) { return holds(*graph); });
  }

  // With the registry locked. A Subgraph whose constructor has been seen has no Graph until its
  // first node. Given its runtime, its block is watched until then, so that it can be read.
  void Expect(const void* subgraph, Runtime* runtime = nullptr, const void* node_reserve = nullptr);
  // The same as MayHaveAny, for those. Only one that comes with its runtime may be read.
  template <class Predicate>
  bool MayExpectAny(Predicate holds) {
    const ExpectedSubgraphs& all = expected();
    return all.size() > kMostAskedInTurn ||
           std::any_of(all.begin(), all.end(), [&](const auto& item) {
             return holds(static_cast<const uintptr_t*>(item.first), item.second.runtime);
           });
  }
  // The next of those that the words point to, or 0. Those that are known to have no node yet are
  // passed over, which spares each of their tensors the system calls of a copy.
  struct ExpectedAddress {
    uintptr_t subgraph = 0;
    const void* node_reserve = nullptr;  // Its constructor's, if its layout is not known.
  };
  ExpectedAddress NextExpectedAmong(CallerWords& words);

  // With the registry locked. Of all live graphs, by address; one may have been freed since.
  // Adds the ranges of the live interpreter with that index. Returns false past the last one.
  bool AppendNamedRanges(size_t index, std::vector<NamedRange>& named);

  // After a library is unloaded, frees its runtime's entry for the next.
  void ForgetRuntimeIn(AddressRange code);

  Mutex<LockRank::kGraphs>& mutex() { return mutex_; }
  RuntimeTable& runtimes() { return runtimes_; }
  PlanSizes& plan_sizes() { return plan_sizes_; }

 private:
  static constexpr size_t kMostAskedInTurn = 32;
  struct Indexes;
  struct Expected {
    Runtime* runtime = nullptr;
    WatchedBlock watched;
    const void* node_reserve = nullptr;
  };
  using ExpectedSubgraphs = DenseMap<const void*, Expected>;
  const ExpectedSubgraphs& expected();

  static size_t PlaceOf(const void* address) {
    return Scatter(reinterpret_cast<uintptr_t>(address), 9);
  }
  Graph*& RecentFor(const abi::Context* context) { return recent_[PlaceOf(context)]; }
  Graph* LookUp(ThreadState& thread, const abi::Context* context);
  Indexes& indexes();
  Graph* GraphAt(const void* address);
  bool HasInterpreterOf(const SubgraphReader& reader);
  Interpreter& InterpreterOf(ThreadState& thread, const SubgraphReader& reader,
                             const std::optional<ModelIdentity>& identity);
  void EndInterpreter(ThreadState& thread, Interpreter& interpreter);
  void Watch(Graph& graph, WatchedBlock& watched, const void* address);
  void WatchBeforeWrapper(Graph& graph, WatchedBlock& watched, const void* address);
  void Unwatch(WatchedBlock& watched);
  void StopExpecting(const void* subgraph);
  void End(ThreadState& thread, GraphHandle handle);
  void BeginToEnd(ThreadState& thread, GraphHandle handle);

  // Graphs are reused but never freed, so a stale entry is safe to read.
  std::array<Graph*, 512> recent_{};
  std::array<uint32_t, 512> watched_before_wrapper_{};  // How many addresses have each place.
  Mutex<LockRank::kGraphs> mutex_;
  Indexes* indexes_ = nullptr;
  std::array<Graph*, kMostAskedInTurn> first_graphs_{};  // Spare ones too, which are not alive.
  size_t graph_count_ = 0;
  AddressFilter subgraphs_;  // Has every known Subgraph and context.
  RuntimeTable runtimes_;
  PlanSizes plan_sizes_;
};

[[gnu::visibility("hidden")]] extern constinit GraphRegistry g_graphs;

inline bool IsAttachedCode(const void* address) {
  return g_graphs.runtimes().IsAttachedCode(address);
}

}  // namespace tfmon
