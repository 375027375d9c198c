#include "hooks/xnnpack/delegate_calls.h"

#include <algorithm>
#include <utility>

#include "hooks/heap/scopes.h"

namespace tfmon {
namespace {

struct DelegateCall {
  OwnerId owner = 0;
  Phase phase = Phase::kInit;
  uint32_t next_order = 0;
  bool is_whole = true;
  BlockLog blocks;
  std::vector<uintptr_t> earlier_blocks_freed;
  std::vector<std::vector<Usage>> freed_tables;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local DelegateCall* g_delegate_call = nullptr;

constexpr size_t kMostFreedTables = 4;

// XNNPACK's tables are not found until the call is over, so this goes by the look alone.
bool MayBePlan(std::span<const Usage> table) {
  constexpr size_t kMostSteps = 1 << 20;
  const auto first_few = table.first(std::min<size_t>(table.size(), 16));
  return std::any_of(first_few.begin(), first_few.end(),
                     [](const Usage& usage) { return usage.reused_value == Usage::kNone; }) &&
         std::all_of(table.begin(), table.end(), [&](const Usage& usage) {
           return usage.first_step <= usage.last_step && usage.first_step < kMostSteps &&
                  (usage.reused_value == Usage::kNone || usage.reused_value < table.size());
         });
}

void Keep(std::vector<std::vector<Usage>>& tables, std::vector<Usage> table) {
  if (tables.size() == kMostFreedTables) tables.erase(tables.begin());
  tables.push_back(std::move(table));
}

bool IsWhole(const ThreadState& thread) { return g_delegate_call->is_whole && !IsPaused(thread); }

}  // namespace

bool IsXnnpack(BlobId name) { return g_recorder.storage.Blob(name) == "TfLiteXNNPackDelegate"; }

void BeginDelegateCall(ThreadState& thread, OwnerId owner, Phase phase) {
  AbandonDelegateCall(thread);
  if (IsPaused(thread) || !HasRoomFor(sizeof(DelegateCall))) return;
  g_delegate_call = new DelegateCall{.owner = owner, .phase = phase};
  thread.recorder.Set(kBlocksObserved);
  thread.recorder.Set(kFreesObserved);
}

bool BeginPartitionsPrepare(ThreadState& thread, Graph& graph, size_t node) {
  const auto found = graph.partitions.find(node);
  if (found == graph.partitions.end()) return false;
  Partition& partition = found->second;
  int64_t input_bytes = 0;
  for (const int index : abi::Items(graph.reader.NodeAt(node).inputs)) {
    if (const abi::Tensor* tensor = graph.reader.TensorAt(index))
      input_bytes += static_cast<int64_t>(tensor->bytes);
  }
  // The first prepare makes blocks that later ones keep.
  if (thread.open_invokes != 0 && graph.interpreter->outermost != &graph &&
      partition.logged_input_bytes >= 0 && input_bytes <= partition.described_input_bytes &&
      partition.blocks.bytes() < kLeastBytesToName) {
    partition.has_skipped_prepare = true;
    return false;
  }
  partition.logged_input_bytes = input_bytes;
  BeginDelegateCall(thread, graph.nodes[node].OwnerOf(Phase::kPrepare), Phase::kPrepare);
  return true;
}

void LogAllocation(const void* address, Block block, const Call& call) {
  DelegateCall& log = *g_delegate_call;
  // XNNPACK has no calloc or new[], which come the same way.
  const bool is_aligned = call.origin == Origin::kRuntimeBuffer;
  log.is_whole = log.is_whole && log.blocks.Add({reinterpret_cast<uintptr_t>(address),
                                                 static_cast<size_t>(block.bytes), block.account,
                                                 log.next_order++, log.phase, is_aligned});
}

void LogFree(const void* address) {
  DelegateCall& log = *g_delegate_call;
  const auto start = reinterpret_cast<uintptr_t>(address);
  const LoggedBlock* block = log.blocks.Find(start);
  if (block == nullptr) {
    std::vector<uintptr_t>& freed = log.earlier_blocks_freed;
    if (log.phase != Phase::kInit && HasRoomFor(2 * sizeof start * freed.size()))
      freed.push_back(start);
    return;
  }
  const std::span table(static_cast<const Usage*>(address), block->bytes / sizeof(Usage));
  if (table.size_bytes() == block->bytes && MayBePlan(table) && HasRoomFor(block->bytes))
    Keep(log.freed_tables, {table.begin(), table.end()});
  log.blocks.Remove(start);
}

bool IsInDelegateCall(const ThreadState& thread) {
  const Scope* scope = Innermost(thread);
  return scope != nullptr && scope->id == g_delegate_call->owner;
}

void EndDelegateInit(ThreadState& thread, Graph& graph, size_t node,
                     std::span<const int> replaced_nodes) {
  DelegateCall* call = g_delegate_call;
  const NodeState& state = graph.nodes[node];
  // Only a wrapped kernel shows its free, which ends the reading of its blocks.
  if (call != nullptr && call->owner == state.OwnerOf(Phase::kInit) && IsWhole(thread) &&
      state.is_wrapped && IsXnnpack(state.name)) {
    graph.partitions[node] = {.replaced_nodes = {replaced_nodes.begin(), replaced_nodes.end()},
                              .blocks = std::move(call->blocks),
                              .freed_tables = std::move(call->freed_tables)};
  }
  AbandonDelegateCall(thread);
}

void EndDelegateCall(ThreadState& thread, Graph& graph, size_t node) {
  DelegateCall* call = g_delegate_call;
  const auto found = graph.partitions.find(node);
  if (found == graph.partitions.end()) return AbandonDelegateCall(thread);
  Partition& partition = found->second;
  bool is_whole = call != nullptr && IsWhole(thread);
  if (is_whole) {
    const int64_t bytes_before = partition.blocks.bytes();
    if (call->phase == Phase::kPrepare && std::exchange(partition.has_skipped_prepare, false))
      partition.blocks.RemoveFreed();
    for (const uintptr_t freed : call->earlier_blocks_freed) partition.blocks.Remove(freed);
    call->blocks.ForEach(
        [&](const LoggedBlock& block) { is_whole = is_whole && partition.blocks.Add(block); });
    for (std::vector<Usage>& table : call->freed_tables)
      Keep(partition.freed_tables, std::move(table));
    if (partition.blocks.bytes() != bytes_before || !call->freed_tables.empty()) {
      partition.is_read = partition.is_named = false;
      graph.is_described = false;
    }
  }
  const auto& described = graph.interpreter->model->descriptions[graph.index].input_bytes;
  if (const auto input = described.find(node); input != described.end())
    partition.described_input_bytes = input->second;
  // What was read before stays in the capture, as it does for any figure during a pause.
  if (!is_whole) graph.has_missed_calls = true;
  AbandonDelegateCall(thread);
}

void AbandonDelegateCall(ThreadState& thread) {
  if (g_delegate_call == nullptr) return;
  delete std::exchange(g_delegate_call, nullptr);
  thread.recorder.Clear(kFreesObserved);
}

}  // namespace tfmon
