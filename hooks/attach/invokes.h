// Works out, from the kernels that run, which subgraph a thread is in. Nothing announces the start
// and end of its invoke but its first and last nodes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "hooks/graph/graph_registry.h"
#include "hooks/heap/scopes.h"

namespace tfmon {

[[gnu::always_inline]] inline bool IsShared(const Graph& graph) {
  return Load(graph.interpreter->model->live_interpreters) > 1;
}

[[gnu::always_inline]] inline bool IsInvoking(const ThreadState& thread, const Graph& graph) {
  const Scope* open = Innermost(thread);
  return open != nullptr && open->kind == ScopeKind::kGraph && GraphOf(*open) == &graph;
}

[[gnu::always_inline]] inline Graph* FindWrapped(ThreadState& thread, abi::Context* context,
                                                 const abi::Node* node, size_t& index) {
  if (!IsRecording() || IsInsideTfmon(thread)) [[unlikely]]
    return nullptr;
  OpenDeferredScope(thread);
  Graph* graph = g_graphs.Find(thread, context);
  if (graph == nullptr) [[unlikely]]
    return nullptr;
  index = graph->reader.IndexOf(node);
  return index < graph->nodes.size() ? graph : nullptr;
}

// What happened since the last kernel must be settled before this one is charged.
void CatchUp(ThreadState& thread, Graph& graph, const abi::Node* node, uintptr_t frame);

[[gnu::always_inline]] inline void CatchUpIfNeeded(ThreadState& thread, Graph& graph,
                                                   const abi::Node* node, uintptr_t frame) {
  if (thread.recorder.Has(kHasUndecidedBlock | kBlocksObserved) || frame >= thread.stack_limit ||
      graph.HasUnsettledNodes() || (thread.depth == 0 && !Load(g_monitor.is_active))) [[unlikely]] {
    CatchUp(thread, graph, node, frame);
  }
}

// The subgraph whose invoke this node goes on with, if nothing has to be done before it.
[[gnu::always_inline]] inline Graph* ContinuedGraph(const ThreadState& thread,
                                                    const abi::Context* context,
                                                    const abi::Node* node, uintptr_t frame,
                                                    size_t& index) {
  const Scope* open = Innermost(thread);
  if (open == nullptr || open->kind != ScopeKind::kGraph || frame >= thread.stack_limit ||
      thread.recorder.Has(kInsideTfmon | kHasUndecidedBlock) || !IsRecording()) [[unlikely]] {
    return nullptr;
  }
  Graph* graph = GraphOf(*open);
  if (Load(graph->context) != context) [[unlikely]]
    return nullptr;
  index = graph->reader.IndexOf(node);
  if (index >= graph->nodes.size() || index == graph->first_node) [[unlikely]]
    return nullptr;
  return graph;
}

// Opens the subgraph's scope if the node begins an invoke. Null if the node is left alone.
Graph* EnsureInvoking(ThreadState& thread, abi::Context* context, const abi::Node* node,
                      uintptr_t frame);
// An op has returned, but its scope was gone: the thread had been on another stack meanwhile.
void OnOpResumed(ThreadState& thread);
// After its last node, or one that failed.
void FinishGraph(ThreadState& thread, Graph& graph, int status);

}  // namespace tfmon
