#include "hooks/model/subgraph_stats.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "hooks/graph/graph_registry.h"
#include "hooks/graph/interpreter_use.h"
#include "hooks/graph/tensor_names.h"
#include "hooks/heap/scopes.h"
#include "hooks/model/arena_plan.h"
#include "hooks/model/holdings.h"
#include "hooks/model/layers.h"
#include "hooks/model/micro_kinds.h"
#include "hooks/model/weights.h"

namespace tfmon {
namespace {

InputSize MeasureInputs(const Graph& graph) {
  InputSize size{.bytes = 0};
  size_t largest = 0;
  for (const int index : graph.reader.Inputs()) {
    const abi::Tensor* tensor = graph.reader.TensorAt(index);
    if (tensor == nullptr) continue;
    size.bytes += static_cast<int64_t>(tensor->bytes);
    if (tensor->bytes > largest) size.shape = abi::ShapeOf(*tensor);
    largest = std::max(largest, tensor->bytes);
  }
  return size;
}

Subgraph* RecordOf(Graph& graph) {
  if (graph.record == nullptr) graph.record = g_recorder.catalog.FindSubgraph(graph.owner_id);
  return graph.record;
}

void NameSubgraph(const Graph& graph) {
  if (graph.owner->kind == OwnerKind::kSubgraph && Load(graph.owner->name) == 0) {
    Store(graph.owner->name, g_recorder.catalog.InternName(graph.reader.Name()));
  }
}

void DescribeArena(Subgraph& record, const Graph& graph) {
  BlockPlan plan = ReadArenaPlan(graph);
  std::vector<int64_t> live(plan.steps.size() + 1);
  for (const Placement& placed : plan.placements) {
    live[placed.first_step] += placed.bytes;
    live[placed.last_step + 1] -= placed.bytes;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  const auto fullest = std::max_element(live.begin(), live.end() - 1) - live.begin();
  std::vector<Placement>& alive = plan.placements;
  std::erase_if(alive, [&](const Placement& placed) {
    return fullest < placed.first_step || fullest > placed.last_step;
  });
  std::stable_sort(alive.begin(), alive.end(),
                   [](const Placement& a, const Placement& b) { return a.bytes > b.bytes; });
  record.fullest_node = plan.steps.empty() ? -1 : plan.steps[fullest];
  record.arena_tensor_count = alive.size();
  for (size_t rank = 0; rank < std::min(alive.size(), record.arena_tensors.size()); ++rank) {
    const Placement& planned = alive[rank];
    const abi::Tensor& tensor = graph.reader.Tensors()[planned.tensor];
    const auto producer = static_cast<size_t>(planned.node);
    record.arena_tensors[rank] = {
        .bytes = static_cast<int64_t>(tensor.bytes),
        .shape = abi::ShapeOf(tensor),
        .name = NameOfTensor(graph, planned.tensor),
        .producer_name = producer < graph.nodes.size() ? graph.nodes[producer].name : 0,
        .producer_node = planned.node,
        .is_scratch = planned.is_scratch ? 1U : 0U};
  }
}

bool WasPaused() { return g_recorder.storage.HasNoted(Limitation::kWasPaused); }

// Whether the runtime replaced an arena during a pause. A loop's body also frees its own, and then
// its tensors point nowhere.
bool HasUncountedArena(const Graph& graph) {
  const auto is_gone = [&](ArenaBlock arena, int allocation_type) {
    const Block block = g_recorder.blocks.Peek(reinterpret_cast<void*>(arena.address));
    const auto tensors = graph.reader.Tensors();
    return arena.address != 0 && static_cast<int64_t>(block.bytes) != arena.bytes &&
           std::any_of(tensors.begin(), tensors.end(), [&](const abi::Tensor& tensor) {
             return tensor.allocation_type == allocation_type && tensor.data != nullptr;
           });
  };
  return WasPaused() &&
         (is_gone(graph.head, abi::kInArena) || is_gone(graph.tail, abi::kInPersistentArena));
}

// False if the record has as large an arena already.
bool UpdateRecord(Graph& graph, Inspection stage) {
  // Interpreters of one model share the record.
  g_graphs.mutex().CheckHeld();
  Subgraph* record = RecordOf(graph);
  if (record == nullptr || record->was_resized_in_pause.Get()) return true;
  const int64_t more = graph.head.bytes + graph.tail.bytes -
                       std::max<int64_t>(record->head_bytes, 0) - record->tail_bytes;
  if (more < 0 || (more == 0 && record->inspection >= stage)) return false;
  NameSubgraph(graph);
  if (graph.head.bytes != record->head_bytes) {
    record->head_bytes_before = graph.head_bytes_before;
    record->grew_after_invokes = graph.invokes_at_growth;
    record->input_shape = MeasureInputs(graph).shape;
  }
  record->head_bytes = graph.head.bytes;
  record->tail_bytes = graph.tail.bytes;
  DescribeArena(*record, graph);
  if (record->head_bytes == 0 && record->arena_tensor_count != 0 &&
      stage == Inspection::kAfterInvoke) {
    record->head_bytes = kUnknown;
  }
  if (stage == Inspection::kAfterInvoke) {
    g_thread.recorder.Publish(g_recorder);
    record->kinds = MeasureMicroKinds(graph);
  }
  record->inspection = stage;
  return true;
}

int64_t WorkspaceBytes(ThreadState& thread, const Graph& graph) {
  int64_t bytes = 0;
  for (const NodeState& node : graph.nodes) {
    if (node.builtin_code != abi::kDelegate) continue;
    for (const Phase phase : {Phase::kPrepare, Phase::kInvoke}) {
      if (const OwnerId owner = node.OwnerOf(phase)) bytes += PublishedBytesOf(thread, owner);
    }
  }
  return bytes;
}

void NoteHighWater(ThreadState& thread, Graph& graph) {
  InputSize input = MeasureInputs(graph);
  if (std::exchange(graph.latest_input_bytes, input.bytes) == input.bytes) return;
  // With several interpreters in the same owners, one's workspace is not known.
  const bool is_alone = Load(graph.interpreter->model->live_interpreters) == 1;
  input.workspace_bytes =
      is_alone && graph.has_delegate && !WasPaused() ? WorkspaceBytes(thread, graph) : kUnknown;
  if (graph.first_input.bytes < 0) graph.first_input = input;
  if (input.bytes >= graph.largest_input.bytes) {
    graph.largest_input = input;
    return;
  }
  HighWater kept{.arena_bytes = graph.head.bytes - ReadArenaPlan(graph).ExtentBytes(),
                 .largest_input = graph.largest_input.shape,
                 .later_input = input.shape};
  // The first input shows what a delegate needs for one at least as large as this.
  if (input.bytes <= graph.first_input.bytes && graph.first_input.workspace_bytes >= 0) {
    kept.workspace_bytes =
        std::max<int64_t>(0, input.workspace_bytes - graph.first_input.workspace_bytes);
  }
  const Lock lock(g_graphs.mutex());
  Subgraph* record = RecordOf(graph);
  if (record == nullptr) return;
  HighWater& worst = record->high_water[graph.has_delegate ? 1 : 0];
  if (kept.arena_bytes + kept.workspace_bytes > worst.arena_bytes + worst.workspace_bytes)
    worst = kept;
}

}  // namespace

void OnArenaAllocated(Graph& graph, AccountKind kind, ArenaBlock block) {
  if (kind == AccountKind::kArenaHead) {
    graph.head_bytes_before = std::min(graph.head.bytes, block.bytes);
    const Scope* scope = Innermost(g_thread);
    const bool is_invoking = scope != nullptr && scope->IsInvoke() && GraphOf(*scope) == &graph;
    graph.invokes_at_growth = graph.invokes - (is_invoking ? 1 : 0);
    graph.head = block;
  } else {
    graph.tail = block;
  }
  // Loops release their bodies' arenas, and grow them again on every invoke.
  const int64_t bytes = graph.head.bytes + graph.tail.bytes;
  if (bytes <= graph.largest_arenas_bytes) return;
  graph.largest_arenas_bytes = bytes;
  graph.arena_grew = true;
  // The invoke that follows may be the one that is killed, or may never come.
  if (g_thread.open_invokes != 0) return;
  UpdateRecord(graph, Inspection::kAsPlanned);
  DescribeLayers(graph);
}

namespace {

// With the registry locked.
void NoteLargestInput(const Graph& graph) {
  const InputSize input = MeasureInputs(graph);
  ModelState& model = *graph.interpreter->model;
  if (input.bytes <= model.largest_input_bytes || model.id == kNoModel) return;
  model.largest_input_bytes = input.bytes;
  const BlobId shape =
      g_recorder.catalog.Intern({reinterpret_cast<const char*>(&input.shape), sizeof input.shape});
  if (Fact* fact = g_recorder.catalog.FindFact(FactKey::kLargestInput, model.id))
    fact->value.Set(shape);
}

}  // namespace

void InspectBeforePrepares(const Graph& graph) {
  const Lock lock(g_graphs.mutex());
  NoteLargestInput(graph);
}

void InspectBeforeInvoke(Graph& graph) {
  if (g_thread.open_invokes == 0) NoteUse(graph);
  if (graph.invokes != 0 && graph.nodes.size() == graph.reader.NodeCount() && !graph.was_prepared)
    return;
  if (graph.invokes == 0 && g_thread.open_invokes == 0) {
    for (Graph* sibling : graph.interpreter->graphs) {
      if (sibling == nullptr) continue;
      NameSubgraph(*sibling);
      g_graphs.plan_sizes().MakeReady(*sibling);
    }
  }
  if (!graph.IsPlanSizeKnown()) g_graphs.plan_sizes().MakeReady(graph);
  graph.has_unwrapped_nodes = false;
  for (const size_t node : graph.reader.Plan()) {
    if (node < graph.nodes.size() && graph.nodes[node].is_wrapped) continue;
    graph.has_unwrapped_nodes = true;
    g_recorder.storage.Note(Limitation::kOpaqueKernels);
  }
  graph.has_marked_calls = graph.runtime->is_redirected && !graph.has_unwrapped_nodes &&
                           !g_monitor.program_code.Contains(graph.runtime->code.begin);
}

void InspectAfterInvoke(ThreadState& thread, Graph& graph) {
  graph.was_prepared = false;
  if (HasUncountedArena(graph)) {
    const Lock lock(g_graphs.mutex());
    if (Subgraph* record = RecordOf(graph)) {
      record->was_resized_in_pause.Set(1);
      record->head_bytes = kUnknown;
      record->high_water = {};
    }
    return;
  }
  if (std::exchange(graph.arena_grew, false) || graph.invokes == 1) {
    const Lock lock(g_graphs.mutex());
    const bool is_largest = UpdateRecord(graph, Inspection::kAfterInvoke);
    if (graph.invokes == 1) NoteUnpackedWeights(graph);
    // A loop's body grows through the same sizes in each interpreter.
    if (is_largest || graph.invokes == 1 || thread.open_invokes == 1) NoteHoldings(graph);
    DescribeLayers(graph);
  } else if (!graph.is_described) {
    const Lock lock(g_graphs.mutex());
    DescribeLayers(graph);
  }
  if (thread.open_invokes == 1) NoteHighWater(thread, graph);
}

void DescribeAsFound(Graph& graph) {
  if (graph.index == 0) {
    NoteLargestInput(graph);
    if (Fact* fact =
            g_recorder.catalog.FindFact(FactKey::kModelThreads, graph.interpreter->model->id))
      fact->value.Raise(std::max(graph.context->recommended_threads, 0));
  }
  UpdateRecord(graph, Inspection::kAsPlanned);
  // A tensor that has a place shows that there is an arena, which was then not recognised.
  const bool has_head = std::ranges::any_of(graph.reader.Tensors(), [](const abi::Tensor& tensor) {
    return tensor.allocation_type == abi::kInArena && tensor.data != nullptr && tensor.bytes != 0;
  });
  if (has_head && graph.head.bytes == 0 && graph.record != nullptr)
    graph.record->head_bytes = kUnknown;
  DescribeLayers(graph);
}

}  // namespace tfmon
