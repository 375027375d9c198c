// Follows each node that a subgraph gets: charges its init, and then names it and wraps its kernel.
//
//   AddNodeWithParameters:  malloc(temporaries)   init()   store the registration   ...
//                           `-> the init's scope opens     `-> seen at the next allocation
//
// Every path that adds a node goes this way: the model's, a program's, a delegate's and the
// inlining of composite ops. The thread must be inside tfmon, with no lock held.
#pragma once

#include <cstddef>
#include <utility>

#include "hooks/attach/block_classifier.h"
#include "hooks/attach/thread_watch.h"
#include "hooks/graph/graph.h"
#include "hooks/heap/scopes.h"

namespace tfmon {

// The thread is adding the graph's last node, and has no undecided block.
void BeginNodeInit(ThreadState& thread, Graph& graph, const void* temporaries);
// For a scope that it opened. If so, the node has been settled.
bool IsNodeInitOver(ThreadState& thread, const Scope& scope);

// During a call on the subgraph, for nodes whose end this thread has not seen.
void SettleNodes(ThreadState& thread, Graph& graph);

// What tfmon calls the op or the delegate.
BlobId NameOfKernel(const abi::Registration& registration, const Runtime& runtime);

// What following nodes and following delegates share. The thread must be inside tfmon.
// Only during a delegate's prepare is a context's ReplaceNodeSubsetsWithDelegateKernels the real
// function. With the registry locked; the graph may be another thread's.
inline bool IsInDelegatesHands(const Graph& graph) {
  const auto* current = reinterpret_cast<const void*>(RacyLoad(&graph.context->replace_nodes));
  if (graph.forbidden_replace_nodes != nullptr) return current != graph.forbidden_replace_nodes;
  return current == Load(graph.runtime->replace_nodes) || g_monitor.own_code.Contains(current);
}

// A delegate starts its thread pool when it is created, just before it is applied.
inline void ClaimWorkers(Graph& graph) {
  if (graph.interpreter->workers != nullptr || g_watch.unclaimed_workers == nullptr) return;
  graph.interpreter->workers = std::exchange(g_watch.unclaimed_workers, nullptr);
  Store(graph.interpreter->workers->is_claimed, true);
}

// The height of the stack says nothing of its end, so it takes the outer scope's limit.
inline bool PushPolledScope(ThreadState& thread, Graph& graph, OwnerId owner, ScopeKind kind) {
  g_classification.planning.graph = nullptr;
  thread.recorder.Set(kBlocksObserved);
  return PushScope(
      thread,
      {.owner = &g_recorder.storage.owner(owner),
       .id = owner,
       .kind = kind,
       .stack_limit = thread.stack_limit,
       .workers = graph.runtime->access == Access::kWrapped ? &graph.interpreter->workers
                                                            : &g_watch.own_workers,
       .subject = &graph},
      true);
}

}  // namespace tfmon
