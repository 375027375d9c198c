// The way in for an interpreter whose building tfmon did not see: loaded as an external delegate,
// it claims no node, but wraps the kernels of those that are there.
#include <algorithm>

#include "hooks/attach/nodes.h"
#include "hooks/attach/subgraphs.h"
#include "hooks/graph/graph_registry.h"

namespace tfmon {
namespace {

struct Entry {
  abi::Node* node = nullptr;
  abi::Registration* registration = nullptr;
};

Entry EntryAt(abi::Context* context, int index) {
  Entry entry;
  context->get_node_and_registration(context, index, &entry.node, &entry.registration);
  return entry;
}

Graph* AddGraphOfDelegate(ThreadState& thread, abi::Context* context, std::span<const int> plan) {
  const abi::Node* first = EntryAt(context, 0).node;
  const bool has_second = *std::max_element(plan.begin(), plan.end()) > 0;
  const size_t node_bytes = has_second ? reinterpret_cast<uintptr_t>(EntryAt(context, 1).node) -
                                             reinterpret_cast<uintptr_t>(first)
                                       : 0;
  return first != nullptr ? FollowSubgraph(thread, *context, {first, node_bytes}) : nullptr;
}

void WrapNodes(ThreadState& thread, abi::Context* context, std::span<const int> plan) {
  const InsideTfmon inside(thread);
  EnsureRegistered(thread);
  NoteActivity();
  Graph* graph = AddGraphOfDelegate(thread, context, plan);
  if (graph == nullptr) return;
  {
    // The context is a delegate's now, so this is the real function.
    const Lock lock(g_graphs.mutex());
    graph->forbidden_replace_nodes = nullptr;
    if (graph->runtime->replace_nodes == nullptr)
      Store(graph->runtime->replace_nodes, context->replace_nodes);
  }
  SettleNodes(thread, *graph);
  g_graphs.plan_sizes().MakeReady(*graph);
}

int Prepare(abi::Context* context, abi::Delegate* /*delegate*/) {
  ThreadState& thread = g_thread;
  if (!HasStarted() || g_monitor.attach_mode != AttachMode::kAuto || IsInsideTfmon(thread) ||
      g_recorder.storage.HasNoted(Limitation::kMallocUnseen)) {
    return abi::kOk;
  }
  // Asking for the plan would add a block to the counts.
  if (const Graph* known = g_graphs.Find(thread, context);
      known != nullptr && !known->HasBegunToEnd())
    return abi::kOk;
  abi::IntArray* plan = nullptr;
  if (context->get_execution_plan(context, &plan) == abi::kOk && plan->size > 0) {
    WrapNodes(thread, context, abi::Items(plan));
  }
  return abi::kOk;
}

constinit abi::Delegate g_delegate{.prepare = Prepare,
                                   .flags = abi::Delegate::kAllowsDynamicTensors};

}  // namespace
}  // namespace tfmon

extern "C" {

TFMON_EXPORT void* tflite_plugin_create_delegate(const char* const* /*keys*/,
                                                 const char* const* /*values*/, size_t /*count*/,
                                                 void (* /*report_error*/)(const char*)) {
  return &tfmon::g_delegate;
}

TFMON_EXPORT void tflite_plugin_destroy_delegate(void* /*delegate*/) {}
}
