#include "hooks/attach/subgraphs.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "hooks/attach/import_redirects.h"
#include "hooks/attach/nodes.h"
#include "hooks/attach/runtime_search.h"
#include "hooks/attach/thread_watch.h"
#include "hooks/graph/graph_registry.h"
#include "hooks/graph/interpreter_use.h"
#include "hooks/tflite/subgraph_search.h"

namespace tfmon {
namespace {

// Where a Subgraph last had an empty vector of nodes. 0: none has been seen.
constinit size_t g_empty_vector_word = 0;
// The malloc for the latest first node of a subgraph.
constinit const void* g_first_node_site = nullptr;

// These can also fail because no node is being added.
bool IsProof(Limitation failed_check) {
  return failed_check != Limitation::kContextNotFound &&
         failed_check != Limitation::kTensorsNotFound && failed_check != Limitation::kNodesNotFound;
}

// A library can be unloaded and loaded again, and an import can be bound only at its first call.
void MeetAgain(Runtime& known, const abi::Context& context) {
  const Runtime met = MeetRuntime(context, true);
  const Lock lock(g_graphs.mutex());
  known.is_redirected = met.is_redirected;
  Store(known.is_malloc_known, met.is_malloc_known);
}

// Null unless the thread is in a call on the candidate.
Runtime* AddRuntime(const SubgraphCandidate& candidate, NodesSeen seen) {
  const auto found = FindSubgraphLayout(g_recorder.blocks, candidate.context, seen);
  const Limitation* failed_check = std::get_if<Limitation>(&found);
  if (failed_check != nullptr && seen.first == nullptr && !IsProof(*failed_check)) return nullptr;
  Runtime runtime = MeetRuntime(candidate.copy, true);
  if (runtime.key == nullptr) return nullptr;
  NoteActivity();
  if (failed_check == nullptr) {
    const SubgraphLayout& layout = runtime.layout = *std::get_if<SubgraphLayout>(&found);
    runtime.has_layout = true;
    Debug({"a Subgraph has its nodes at word ", std::to_string(layout.nodes), ", each of ",
           std::to_string(layout.node_bytes), " bytes, and its siblings at word ",
           std::to_string(layout.siblings)});
  } else if (runtime.access == Access::kWrapped) {
    NoteUnknownLayout(*failed_check);
  }
  Runtime* added = nullptr;
  {
    const Lock lock(g_graphs.mutex());
    added = g_graphs.runtimes().FindOrAdd(runtime);
  }
  if (added == nullptr) g_recorder.storage.Note(Limitation::kTooManyRuntimes);
  g_monitor.listener.on_trouble();
  return added;
}

bool IsFollowed(const Runtime& runtime) {
  return runtime.has_layout && runtime.access != Access::kNone;
}

// Undoing a delegate takes nodes away, and empties the saved plan that follows the plan.
bool MayHaveLostNodes(const Graph& graph) {
  const SubgraphLayout& layout = graph.runtime->layout;
  if (!graph.has_delegate) return false;
  const uintptr_t* saved = &graph.reader.Words()[layout.plan + 3];
  const std::array<uintptr_t, 2> vector{RacyLoad(saved), RacyLoad(saved + 1)};
  return layout.ItemCount(vector.data(), sizeof(int)) == 0 || IsInDelegatesHands(graph);
}

// Whether the node has the thread's latest block as its last array but one, and lacks the last.
bool EndsWith(uintptr_t node, const void* latest_block) {
  const auto* added = reinterpret_cast<const abi::Node*>(node);
  return RacyLoad(&added->temporaries) == 0 && latest_block != nullptr &&
         RacyLoad(&added->intermediates) == reinterpret_cast<uintptr_t>(latest_block);
}

// It needs no system call where the nodes cannot move: while their vector has room, another
// thread would have to add one more first, and that waits for the registry's lock.
bool IsGettingNode(const Graph& graph, const void* latest_block) {
  const SubgraphLayout& layout = graph.runtime->layout;
  const uintptr_t* nodes = &graph.reader.Words()[layout.nodes];
  const std::array<uintptr_t, 3> vector{RacyLoad(nodes), RacyLoad(nodes + 1), RacyLoad(nodes + 2)};
  const size_t count = layout.ItemCount(vector.data(), layout.node_bytes);
  // With one node, it may be another subgraph at the same address.
  if (count > 1 && count == graph.nodes.size() && !MayHaveLostNodes(graph)) return false;
  const size_t one_node = layout.has_counted_vectors ? 1 : layout.node_bytes;
  const bool is_nearly_full = vector[1] + one_node >= vector[2];
  if (vector[0] != graph.nodes_start || is_nearly_full || count == 0 ||
      count > graph.nodes.size() + 1 || g_monitor.is_malloc_wrapped) {
    return IsAddingNode(layout, nodes, latest_block);
  }
  return EndsWith(vector[0] + (count - 1) * layout.node_bytes, latest_block);
}

// The subgraph that is getting a node: a graph, or the runtime and context of a new one.
struct NodeSearch {
  Graph* graph = nullptr;
  Runtime* runtime = nullptr;
  const abi::Context* context = nullptr;
  bool is_complete = false;  // If it has found none, there is none.
};

// Most blocks of a node's size are an empty shape. While there are few subgraphs, and all are known
// to be alive, asking each of them is quicker than searching the stack for one.
NodeSearch SearchRegistry(const void* latest_block) {
  if (MayHideBlocks()) return {};
  NodeSearch search;
  const Lock lock(g_graphs.mutex());
  const auto may_have_it = [&](Graph& graph) {
    if (graph.HasBegunToEnd()) return false;
    if (!graph.IsKnownAlive()) return true;
    if (IsGettingNode(graph, latest_block)) search.graph = &graph;
    return search.graph != nullptr;
  };
  const auto may_have_first = [&](const uintptr_t* subgraph, Runtime* runtime) {
    if (runtime == nullptr) return true;
    const SubgraphLayout& layout = runtime->layout;
    const std::array nodes{RacyLoad(subgraph + layout.nodes),
                           RacyLoad(subgraph + layout.nodes + 1)};
    const size_t count = layout.ItemCount(nodes.data(), layout.node_bytes);
    // Another thread's first node stays in place, since its second waits for the registry's lock.
    if (count != 1 || !Load(runtime->is_malloc_known)) return count != 0;
    if (!EndsWith(nodes[0], latest_block)) return false;
    search.runtime = runtime;
    search.context = reinterpret_cast<const abi::Context*>(subgraph + layout.context);
    return true;
  };
  search.is_complete = !g_graphs.MayHaveAny(may_have_it) && !g_graphs.MayExpectAny(may_have_first);
  return search;
}

Graph* KnownGraphAmong(CallerWords words, const void* latest_block) {
  const Lock lock(g_graphs.mutex());
  const Graph* tried = nullptr;
  while (Graph* graph = g_graphs.NextAmong(words)) {
    if (graph != tried && IsGettingNode(*graph, latest_block)) return graph;
    tried = graph;
  }
  return nullptr;
}

// During a call on the subgraph.
Graph* Follow(ThreadState& thread, Runtime* runtime, const abi::Context& context, NodesSeen seen) {
  if (runtime == nullptr || !IsFollowed(*runtime) || !HasRoomFor(sizeof(Graph))) return nullptr;
  NoteActivity();
  g_graphs.EndDying(thread);
  if (Graph* known = g_graphs.Find(thread, &context)) {
    if (!g_graphs.EndIfReplaced(thread, *known)) return known;
  }
  if (runtime->access == Access::kWrapped) {
    Load(runtime->is_malloc_known) ? g_import_redirects.Apply() : MeetAgain(*runtime, context);
  }
  Graph* graph = g_graphs.Add(thread, *runtime, context);
  if (graph != nullptr && (seen.first != nullptr || graph->reader.NodeCount() > 1))
    g_recorder.storage.Note(Limitation::kLateAttachment);
  if (graph != nullptr && graph->index == 0) NoteLoad(*graph);
  return graph;
}

Graph* FollowIfGettingNode(ThreadState& thread, KernelCopier& copier, uintptr_t subgraph) {
  const std::optional<SubgraphCandidate> candidate = CandidateAt(copier, subgraph);
  if (!candidate) return nullptr;
  const NodesSeen seen{.latest_block = g_watch.latest_block};
  Runtime* runtime = g_graphs.runtimes().Find(candidate->copy.resize_tensor);
  if (runtime == nullptr)
    return Follow(thread, AddRuntime(*candidate, seen), *candidate->context, seen);
  const auto nodes = copier.ViewItems<uintptr_t>(subgraph + runtime->layout.nodes * kWord, 2);
  if (!IsFollowed(*runtime) || nodes.empty() ||
      !IsAddingNode(runtime->layout, nodes.data(), seen.latest_block))
    return nullptr;
  return Follow(thread, runtime, *candidate->context, seen);
}

GraphRegistry::ExpectedAddress NextExpected(CallerWords& words) {
  const Lock lock(g_graphs.mutex());
  return g_graphs.NextExpectedAmong(words);
}

// Whether the Subgraph has an empty vector in that block. Looking for its layout would take longer,
// and each of its tensors would ask.
bool HasNoNodeYet(KernelCopier& copier, GraphRegistry::ExpectedAddress expected) {
  constexpr size_t kWordsToLookAt = 64;
  if (expected.node_reserve == nullptr) return false;
  const auto reserve = reinterpret_cast<uintptr_t>(expected.node_reserve);
  // The vector that was found last is compared where it lies, which is quicker than a copy.
  const size_t known = Load(g_empty_vector_word);
  const uintptr_t vector = expected.subgraph + known * kWord;
  if (known != 0 && HoldsWord(vector + kWord, reserve) && HoldsWord(vector, reserve)) return true;
  const auto words = copier.ViewItems<uintptr_t>(expected.subgraph, kWordsToLookAt);
  const auto found =
      std::adjacent_find(words.begin(), words.end(), [&](uintptr_t begin, uintptr_t end) {
        return begin == reserve && (end == reserve || end == 0);
      });
  if (found == words.end()) return false;
  Store(g_empty_vector_word, found - words.begin());
  return true;
}

Graph* NewGraphAmong(ThreadState& thread, CallerWords words, const Call& call) {
  KernelCopier copier;
  uintptr_t tried = 0;
  for (CallerWords rest = words;;) {
    const GraphRegistry::ExpectedAddress next = NextExpected(rest);
    if (next.subgraph == 0) break;
    if (std::exchange(tried, next.subgraph) == next.subgraph || HasNoNodeYet(copier, next))
      continue;
    if (Graph* graph = FollowIfGettingNode(thread, copier, next.subgraph)) return graph;
  }
  // The host's operator new may have kept a constructor from malloc. Trying every word is slow.
  const void* site = Load(g_first_node_site);
  if (!MayHideBlocks() || (site != nullptr && site != call.site)) return nullptr;
  for (const uintptr_t& word : words) {
    if (Graph* graph = FollowIfGettingNode(thread, copier, RacyLoad(&word))) return graph;
  }
  return nullptr;
}

}  // namespace

bool LookForNewSubgraph(ThreadState& thread, Reserves reserves, const Call& call) {
  std::optional<SubgraphCandidate> candidate;
  WithCallerWords(call.frame, [&](CallerWords words) {
    candidate =
        CandidateInConstruction(words, reserves.tensors, IsPaused(thread) || MayHideBlocks());
  });
  if (!candidate) return false;
  const abi::Context& context = candidate->copy;
  bool is_malloc_known = false;
  Runtime* known = g_graphs.runtimes().Find(context.resize_tensor);
  if (known != nullptr) {
    if (!IsFollowed(*known)) return false;
    if (known->access == Access::kWrapped) {
      call.origin == Origin::kAnyone ? MeetAgain(*known, context) : g_import_redirects.Apply();
    }
    is_malloc_known = Load(known->is_malloc_known);
    g_graphs.EndDying(thread);
    if (thread.depth == 0) g_monitor.listener.on_moment(Moment::kInterpreterStarting);
  } else {
    const Runtime met = MeetRuntime(context, false);
    if (met.key == nullptr) return false;
    Debug({"a Subgraph is being constructed"});
    is_malloc_known = met.is_malloc_known;
    if (is_malloc_known) NoteActivity();
  }
  Release(g_watch.unclaimed_workers);
  const Lock lock(g_graphs.mutex());
  g_graphs.Expect(context.impl, known, reserves.nodes);
  return !is_malloc_known || thread.open_invokes != 0;
}

Graph* GraphGettingNode(ThreadState& thread, const Call& call) {
  const NodeSearch search = SearchRegistry(g_watch.latest_block);
  if (search.runtime != nullptr)
    return Follow(thread, search.runtime, *search.context, {.latest_block = g_watch.latest_block});
  if (search.graph != nullptr && !g_graphs.EndIfReplaced(thread, *search.graph))
    return search.graph;
  if (search.graph == nullptr && search.is_complete) return nullptr;
  Graph* graph = nullptr;
  WithCallerWords(call.frame, [&](CallerWords words) {
    graph = KnownGraphAmong(words, g_watch.latest_block);
    if (graph != nullptr && !g_graphs.EndIfReplaced(thread, *graph)) return;
    graph = NewGraphAmong(thread, words, call);
    if (graph != nullptr) Store(g_first_node_site, call.site);
  });
  return graph;
}

Graph* FollowSubgraph(ThreadState& thread, const abi::Context& context, NodesSeen seen) {
  Runtime* runtime = g_graphs.runtimes().Find(context.resize_tensor);
  return Follow(thread, runtime != nullptr ? runtime : AddRuntime({&context, context}, seen),
                context, seen);
}

}  // namespace tfmon
