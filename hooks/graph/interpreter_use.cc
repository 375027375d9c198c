#include "hooks/graph/interpreter_use.h"

#include <algorithm>
#include <utility>

#include "buffer/os/kernel_copier.h"
#include "hooks/heap/thread_state.h"

namespace tfmon {
namespace {

void Add(OptionalInt& sum, uint64_t more) {
  sum.Set(sum.Get().value_or(0) + static_cast<int64_t>(more));
}

// What the model's ops and the runtime have allocated outside steady invokes.
ResizeMark MarkOf(ModelId model) {
  ResizeMark mark{.invokes = g_recorder.storage.model(model).cycles.invokes,
                  .loads = g_recorder.header().cycles.interpreters_created};
  const auto add = [&](AccountId /*id*/, const Account& account) {
    if (account.parent != 0 || !AllocatorOf(account.kind)) return;
    mark.allocations += account.counters.allocations - account.counters.steady_allocations;
    mark.bytes += account.counters.allocated_bytes - account.counters.steady_bytes;
  };
  g_recorder.histories.ForEachAccountOf(model, add);
  add(kRuntimeAccount, g_recorder.storage.account(kRuntimeAccount));
  return mark;
}

void NoteResize(ModelState& state) {
  g_thread.recorder.PublishAnd(g_recorder, [&] {
    const ResizeMark now = MarkOf(state.id);
    const ResizeMark before = std::exchange(state.resize_mark, now);
    if (before.invokes + 1 != now.invokes || before.loads != now.loads) return;
    Model& model = g_recorder.storage.model(state.id);
    Add(model.resized_invokes, 1);
    Add(model.resize_allocations, now.allocations - before.allocations);
    Add(model.resize_bytes, now.bytes - before.bytes);
  });
}

// 0 if the runtime does not say. Its getter only adds an offset to the delegate's data, and the
// count is the first field of the options.
int ThreadsInOptions(const Graph& graph, size_t node) {
  using Getter = const int32_t* (*)(const abi::Delegate*);
  const auto options_of = reinterpret_cast<Getter>(graph.runtime->xnnpack_options_of);
  if (options_of == nullptr) return 0;
  KernelCopier copier;
  // The node's parameters begin with its delegate.
  const auto* delegate =
      copier.Read(static_cast<const abi::Delegate* const*>(graph.reader.NodeAt(node).builtin_data))
          .value_or(nullptr);
  const std::optional<abi::Delegate> head = copier.Read(delegate, 2 * kWord);
  if (!head || !graph.runtime->code.Contains(reinterpret_cast<void*>(head->prepare))) return 0;
  const std::optional<int32_t> threads = copier.Read(options_of(delegate));
  return threads ? std::max(*threads, 1) : 0;
}

void RecordSetup(const Graph& graph, int threads) {
  const ModelId model = graph.interpreter->model->id;
  if (model == kNoModel || !HasRoomFor(sizeof(Fact))) return;
  if (Fact* fact = g_recorder.catalog.FindFact(FactKey::kModelThreads, model))
    fact->value.Raise(std::max(threads, 0));
}

}  // namespace

void NoteLoad(const Graph& graph) {
  const ModelId model = graph.interpreter->model->id;
  if (model == kNoModel || !HasRoomFor(sizeof(Fact))) return;
  if (Fact* fact = g_recorder.catalog.FindFact(FactKey::kRuntimeCode, model))
    fact->value.Set(static_cast<int64_t>(reinterpret_cast<uintptr_t>(graph.runtime->key)));
  g_monitor.listener.on_moment(Moment::kModelFound);
}

void NoteFirstDelegate(const Graph& graph, size_t node, bool is_xnnpack) {
  // A delegate that the program has made has a count of its own, which the context does not show.
  int threads = is_xnnpack ? ThreadsInOptions(graph, node) : 0;
  // The group has a reference for each worker, and one for the thread that invokes.
  if (const WorkerGroup* workers = graph.interpreter->workers; threads == 0 && workers != nullptr)
    threads = Load(workers->references);
  RecordSetup(graph, threads > 1 ? threads : std::max(threads, graph.context->recommended_threads));
}

void NoteUse(Graph& graph) {
  Interpreter& interpreter = *graph.interpreter;
  ModelState& state = *interpreter.model;
  if (state.id == kNoModel) return;
  if (graph.was_prepared && graph.invokes != 0) NoteResize(state);
  if (interpreter.used_after_load == Load(g_recorder.header().cycles.interpreters_created)) return;
  if (interpreter.used_after_load == 0 && !graph.has_delegate)
    RecordSetup(graph, graph.context->recommended_threads);
  const Lock lock(g_recorder.ledger);
  const uint64_t loads = g_recorder.header().cycles.interpreters_created;
  uint32_t& used = g_recorder.storage.model(state.id).used_interpreters;
  used = std::exchange(state.used_after_load, loads) == loads ? used + 1 : 1;
  interpreter.used_after_load = loads;
}

void NoteEndOfUse(const Interpreter& interpreter) {
  const ModelState& state = *interpreter.model;
  if (interpreter.used_after_load == 0) return;
  const Lock lock(g_recorder.ledger);
  if (interpreter.used_after_load == state.used_after_load)
    --g_recorder.storage.model(state.id).used_interpreters;
}

}  // namespace tfmon
