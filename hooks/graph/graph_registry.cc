#include "hooks/graph/graph_registry.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "hooks/graph/interpreter_use.h"
#include "hooks/graph/model_table.h"
#include "hooks/graph/tensor_names.h"
#include "hooks/heap/scopes.h"

namespace tfmon {

constinit GraphRegistry g_graphs{};

struct GraphRegistry::Indexes {
  DenseMap<const void*, Graph*> graphs;  // By Subgraph, context and watched block.
  DenseMap<const void*, Interpreter*> interpreters;
  ExpectedSubgraphs expected;
  ModelTable models;
  // Neither is ever freed: an abandoned scope of some thread may still point into it.
  std::vector<Graph*> spare_graphs;
  std::vector<Interpreter*> spare_interpreters;
};

namespace {

constexpr size_t kLargestSharedCell = 28;

// The graph that the thread has begun to destroy.
[[gnu::tls_model("initial-exec")]] constinit thread_local GraphHandle g_dying;

template <class Item>
Item& TakeSpare(std::vector<Item*>& spare) {
  if (spare.empty()) return *new Item;
  Item& item = *spare.back();
  spare.pop_back();
  return item;
}

// The destructor frees it first, with a plain free, and nothing replaces it before.
const abi::IntArray* FirstFreedOf(const SubgraphReader& reader) {
  return reader.NodeAt(0).intermediates;
}

// The map also answers for an address just past a block's start, as behind a wrapper's header.
bool IsMallocsOwn(const abi::IntArray* array) {
  const Block block = g_recorder.blocks.Peek(array);
  return block.account != 0 && block.bytes == sizeof(int) * (1 + abi::Items(array).size());
}

// The block's free then waits for the registry's lock.
WatchedBlock MarkWatched(const void* address) {
  const WatchedBlock watched{address, g_recorder.blocks.Take(address)};
  g_recorder.blocks.Reassign(address, {BlockMap::kWatched, 0});
  return watched;
}

bool HasOpenScope(const ThreadState& thread, const Graph* graph) {
  return std::any_of(thread.scopes, thread.scopes + thread.depth,
                     [&](const Scope& scope) { return GraphOf(scope) == graph; });
}

}  // namespace

GraphRegistry::Indexes& GraphRegistry::indexes() {
  mutex_.CheckHeld();
  if (indexes_ == nullptr) indexes_ = new Indexes;
  return *indexes_;
}

const GraphRegistry::ExpectedSubgraphs& GraphRegistry::expected() { return indexes().expected; }

Graph* GraphRegistry::GraphAt(const void* address) {
  const auto found = indexes().graphs.find(address);
  return found != indexes().graphs.end() ? found->second : nullptr;
}

Graph* GraphRegistry::LookUp(ThreadState& thread, const abi::Context* context) {
  const InsideTfmon inside(thread);
  const Lock lock(mutex_);
  Graph* graph = GraphAt(context);
  if (graph == nullptr || graph->context != context) return nullptr;
  Store(RecentFor(context), graph, __ATOMIC_RELEASE);
  return graph;
}

Graph* GraphRegistry::Resolve(GraphHandle handle) {
  mutex_.CheckHeld();
  return handle.graph->generation == handle.generation && handle.graph->IsKnownAlive()
             ? handle.graph
             : nullptr;
}

Graph* GraphRegistry::NextAmong(CallerWords& words) {
  while (const uintptr_t address = subgraphs_.NextAmong(words)) {
    Graph* graph = GraphAt(reinterpret_cast<const void*>(address));
    if (graph != nullptr && !graph->HasBegunToEnd()) return graph;
  }
  return nullptr;
}

void GraphRegistry::Expect(const void* subgraph, Runtime* runtime, const void* node_reserve) {
  // An unwatched Subgraph that never gets a node stays listed, since its end is not seen.
  constexpr size_t kMostExpected = 1 << 16;
  auto& expected = indexes().expected;
  StopExpecting(expected.size() < kMostExpected ? subgraph : expected.begin()->first);
  if (!HasRoomFor(expected.BytesToAdd(1))) return;
  Expected& added = expected[subgraph] = {.node_reserve = node_reserve};
  subgraphs_.Add(subgraph);
  if (runtime == nullptr || MayHideBlocks() ||
      g_recorder.blocks.Peek(subgraph).bytes != runtime->layout.word_count * kWord)
    return;
  added = {runtime, MarkWatched(subgraph)};
}

void GraphRegistry::StopExpecting(const void* subgraph) {
  const auto found = indexes().expected.find(subgraph);
  if (found == indexes().expected.end()) return;
  Unwatch(found->second.watched);
  indexes().expected.erase(subgraph);
}

GraphRegistry::ExpectedAddress GraphRegistry::NextExpectedAmong(CallerWords& words) {
  if (indexes().expected.empty()) return {};
  while (const uintptr_t address = subgraphs_.NextAmong(words)) {
    const auto* subgraph = reinterpret_cast<const uintptr_t*>(address);
    const auto found = indexes().expected.find(subgraph);
    if (found == indexes().expected.end()) continue;
    if (found->second.runtime == nullptr) return {address, found->second.node_reserve};
    const SubgraphLayout& layout = found->second.runtime->layout;
    const std::array nodes{RacyLoad(subgraph + layout.nodes),
                           RacyLoad(subgraph + layout.nodes + 1)};
    if (layout.ItemCount(nodes.data(), layout.node_bytes) != 0) return {address};
  }
  return {};
}

// A graph that was never ended still points to its runtime, whose entry then stays.
void GraphRegistry::ForgetRuntimeIn(AddressRange code) {
  const Lock lock(mutex_);
  runtimes_.RemoveIf([&](const Runtime& runtime) {
    const auto is_its_graph = [&](const auto& item) { return item.second->runtime == &runtime; };
    const auto is_its_subgraph = [&](const auto& item) { return item.second.runtime == &runtime; };
    return code.Contains(runtime.key) && !MayBeLoaded(runtime.key) &&
           std::none_of(indexes().graphs.begin(), indexes().graphs.end(), is_its_graph) &&
           std::none_of(indexes().expected.begin(), indexes().expected.end(), is_its_subgraph);
  });
}

bool GraphRegistry::AppendNamedRanges(size_t index, std::vector<NamedRange>& named) {
  mutex_.CheckHeld();
  if (indexes_ == nullptr || index >= indexes_->interpreters.size()) return false;
  const Interpreter& interpreter = *indexes_->interpreters.begin()[index].second;
  if (interpreter.model_bytes.size() != 0)
    named.push_back({interpreter.model_bytes, Detail::kModelBuffer});
  for (const Graph* graph : interpreter.graphs) {
    if (graph == nullptr) continue;
    named.insert(named.end(), graph->buffers.begin(), graph->buffers.end());
    for (const auto& [node, partition] : graph->partitions)
      named.insert(named.end(), partition.named.begin(), partition.named.end());
  }
  return true;
}

bool GraphRegistry::HasInterpreterOf(const SubgraphReader& reader) {
  const Lock lock(mutex_);
  return indexes().interpreters.contains(reader.InterpreterKey());
}

// Through the hooks a model has no identity, and all look like one.
Interpreter& GraphRegistry::InterpreterOf(ThreadState& thread, const SubgraphReader& reader,
                                          const std::optional<ModelIdentity>& identity) {
  Interpreter*& interpreter = indexes().interpreters[reader.InterpreterKey()];
  if (interpreter != nullptr) return *interpreter;
  ModelState& model =
      identity ? indexes().models.Find(*identity, reader) : indexes().models.OfHooks();
  Store(model.live_interpreters, model.live_interpreters + 1);
  CountInterpreter(thread, model.id, &Cycles::interpreters_created);
  interpreter = &TakeSpare(indexes().spare_interpreters);
  interpreter->key = reader.InterpreterKey();
  interpreter->model = &model;
  if (identity) interpreter->model_bytes = identity->bytes;
  return *interpreter;
}

void GraphRegistry::EndInterpreter(ThreadState& thread, Interpreter& interpreter) {
  ModelState& model = *interpreter.model;
  TFMON_CHECK(model.live_interpreters > 0);
  Store(model.live_interpreters, model.live_interpreters - 1);
  model.nodes = std::max(model.nodes, interpreter.ended_nodes);
  if (interpreter.holds_weights) --model.weight_holders;
  model.unpacked_weights -= interpreter.unpacked_weights;
  NoteEndOfUse(interpreter);
  CountInterpreter(thread, model.id, &Cycles::interpreters_ended);
  Release(interpreter.workers);
  indexes().interpreters.erase(interpreter.key);
  interpreter = {};
  indexes().spare_interpreters.push_back(&interpreter);
}

void GraphRegistry::Watch(Graph& graph, WatchedBlock& watched, const void* address) {
  watched = MarkWatched(address);
  indexes().graphs[address] = &graph;
}

// Behind a wrapper's header, the address can lie in the cell of the next block.
void GraphRegistry::WatchBeforeWrapper(Graph& graph, WatchedBlock& watched, const void* address) {
  watched = {.address = address, .is_before_wrapper = true};
  uint32_t& count = watched_before_wrapper_[PlaceOf(address)];
  Store(count, count + 1);
  indexes().graphs[address] = &graph;
}

void GraphRegistry::Unwatch(WatchedBlock& watched) {
  const auto [address, block, is_before_wrapper] = std::exchange(watched, {});
  if (address == nullptr) return;
  indexes().graphs.erase(address);
  if (is_before_wrapper) {
    uint32_t& count = watched_before_wrapper_[PlaceOf(address)];
    return Store(count, count - 1);
  }
  // After its free, the cell is empty or another block's.
  if (g_recorder.blocks.Peek(address).account != BlockMap::kWatched) return;
  g_recorder.blocks.Take(address);
  if (block.account != 0) g_recorder.blocks.Reassign(address, block);
}

Graph* GraphRegistry::Add(ThreadState& thread, Runtime& runtime, const abi::Context& context) {
  const SubgraphReader reader(context, runtime.layout);
  const int index = reader.Index();
  if (index < 0) {
    NoteUnknownLayout(Limitation::kSubgraphUnlisted);
    return nullptr;
  }
  const abi::IntArray* first_freed = FirstFreedOf(reader);
  const bool is_counted = first_freed != nullptr && IsMallocsOwn(first_freed);
  const bool was_paused = !is_counted && (thread.recorder.Has(kThreadPaused) ||
                                          g_recorder.storage.HasNoted(Limitation::kWasPaused));
  const bool is_excused = runtime.is_redirected && (was_paused || g_monitor.is_malloc_wrapped);
  if (first_freed == nullptr || (!is_counted && !is_excused)) {
    if (!g_recorder.storage.HasNoted(Limitation::kNewUnseen)) {
      Debug({"a subgraph is left alone: its first node's arrays did not come from malloc"});
    }
    g_recorder.storage.Note(Limitation::kNewUnseen);
    return nullptr;
  }
  if (g_monitor.is_new_replaced) g_recorder.storage.Note(Limitation::kOwnDelete);
  if (runtime.access == Access::kWrapped) {
    NoteRoute(Route::kKernels);
    if (g_monitor.is_malloc_wrapped && (!is_counted || !runtime.is_redirected))
      g_recorder.storage.Note(Limitation::kMallocWrapped);
  }

  // Hashing a model can take milliseconds, in which other threads' interpreters go on.
  std::optional<ModelIdentity> identity;
  if (runtime.access != Access::kHooked && !HasInterpreterOf(reader))
    identity = IdentifyModel(reader);
  const Lock lock(mutex_);
  StopExpecting(context.impl);
  if (const size_t bytes = indexes().graphs.BytesToAdd(4); bytes != 0 && !HasRoomFor(bytes))
    return nullptr;
  Interpreter& interpreter = InterpreterOf(thread, reader, identity);
  const bool is_new = indexes().spare_graphs.empty();
  Graph& graph = TakeSpare(indexes().spare_graphs);
  if (is_new && graph_count_++ < first_graphs_.size()) first_graphs_[graph_count_ - 1] = &graph;
  graph.reader = reader;
  graph.interpreter = &interpreter;
  graph.runtime = &runtime;
  graph.owner_id = g_recorder.catalog.FindOwner(
      {.kind = OwnerKind::kSubgraph, .model = interpreter.model->id, .subgraph = index});
  graph.owner = &g_recorder.storage.owner(graph.owner_id);
  graph.index = index;
  if (runtime.access == Access::kWrapped) ReadTensorNames(graph);
  // A subgraph that is met late may be in a delegate's hands.
  if (reader.NodeCount() == 1) graph.forbidden_replace_nodes = context.replace_nodes;
  subgraphs_.Add(context.impl);
  subgraphs_.Add(&context);
  if (g_monitor.is_malloc_wrapped && runtime.is_redirected) {
    WatchBeforeWrapper(graph, graph.first_freed, first_freed);
  } else {
    Watch(graph, graph.first_freed, first_freed);
  }
  if (was_paused || g_recorder.blocks.Peek(context.impl).account != 0) {
    Watch(graph, graph.last_freed, context.impl);
  }
  Store(graph.context, &context, __ATOMIC_RELEASE);
  plan_sizes_.Begin(graph);

  if (interpreter.graphs.size() <= static_cast<size_t>(index)) interpreter.graphs.resize(index + 1);
  interpreter.graphs[index] = &graph;
  ++interpreter.live_graphs;
  indexes().graphs[context.impl] = &graph;
  indexes().graphs[&context] = &graph;
  Store(RecentFor(&context), &graph, __ATOMIC_RELEASE);
  return &graph;
}

void GraphRegistry::End(ThreadState& thread, GraphHandle handle) {
  {
    const Lock lock(mutex_);
    Graph& graph = *handle.graph;
    if (graph.generation != handle.generation) return;
    Unwatch(graph.first_freed);
    Unwatch(graph.last_freed);
    indexes().graphs.erase(graph.reader.subgraph());
    indexes().graphs.erase(graph.context);
    plan_sizes_.End(graph);
    Interpreter& interpreter = *graph.interpreter;
    interpreter.graphs[graph.index] = nullptr;
    interpreter.ended_nodes += graph.nodes.size();
    graph.Reset();
    indexes().spare_graphs.push_back(&graph);
    if (--interpreter.live_graphs != 0) return;
    EndInterpreter(thread, interpreter);
    if (indexes().graphs.empty() && indexes().expected.empty()) subgraphs_ = {};
  }
  g_monitor.listener.on_interpreter_end();
}

bool GraphRegistry::EndIfReplaced(ThreadState& thread, Graph& graph) {
  if (Load(graph.first_freed.address) == FirstFreedOf(graph.reader)) [[likely]]
    return false;
  End(thread, {&graph, Load(graph.generation)});
  return true;
}

void GraphRegistry::EndDying(ThreadState& thread) {
  if (g_dying.graph == nullptr || HasOpenScope(thread, g_dying.graph)) return;
  End(thread, std::exchange(g_dying, {}));
}

void GraphRegistry::BeginToEnd(ThreadState& thread, GraphHandle handle) {
  EndDying(thread);
  g_dying = handle;
}

void GraphRegistry::OnFreeToWrapper(ThreadState& thread, const void* address) {
  GraphHandle handle;
  {
    const Lock lock(mutex_);
    Graph* graph = GraphAt(address);
    if (graph == nullptr || graph->first_freed.address != address) return;
    handle = {graph, graph->generation};
    Unwatch(graph->first_freed);
    plan_sizes_.End(*graph);
  }
  BeginToEnd(thread, handle);
}

void GraphRegistry::OnWatchedFree(ThreadState& thread, const void* address) {
  GraphHandle handle;
  bool is_last = false;
  {
    const Lock lock(mutex_);
    if (const auto found = indexes().expected.find(address);
        found != indexes().expected.end() && found->second.runtime != nullptr) {
      thread.recorder.Remove(g_recorder, address, found->second.watched.block);
      return StopExpecting(address);
    }
    // Behind a small header, an object shares the map's cell with the block that is freed.
    Graph* graph = nullptr;
    const auto* watched_address = static_cast<const char*>(address);
    for (; (graph = GraphAt(watched_address)) == nullptr; watched_address += sizeof(int)) {
      if (watched_address == static_cast<const char*>(address) + kLargestSharedCell) return;
    }
    handle = {graph, graph->generation};
    is_last = watched_address == graph->last_freed.address;
    WatchedBlock& watched = is_last ? graph->last_freed : graph->first_freed;
    if (watched_address != watched.address) return;
    if (watched.block.account != 0) thread.recorder.Remove(g_recorder, address, watched.block);
    Unwatch(watched);
    plan_sizes_.End(*graph);
  }
  if (is_last) {
    if (g_dying.graph == handle.graph) g_dying = {};
    return End(thread, handle);
  }
  BeginToEnd(thread, handle);
}

}  // namespace tfmon
