#include "hooks/attach/block_classifier.h"

#include <algorithm>
#include <utility>

#include "hooks/graph/graph_registry.h"
#include "hooks/graph/tensor_names.h"
#include "hooks/heap/measuring.h"
#include "hooks/heap/scopes.h"
#include "hooks/model/subgraph_stats.h"

namespace tfmon {

constinit PlainSites g_plain_sites;

namespace {

KnownTensor& LatestTensorOf(OwnerId owner, const Graph& graph) {
  auto& latest = graph.interpreter->latest_tensors;
  return latest[owner % latest.size()];
}

// Looking a tensor's account up by name takes locks, and a loop asks for the same few.
AccountId AccountOfTensor(OwnerId owner, const Graph& graph, int index) {
  KnownTensor& latest = LatestTensorOf(owner, graph);
  if (latest.owner == owner && latest.graph == &graph && latest.index == index)
    return latest.account;
  auto& known = graph.interpreter->tensor_accounts;
  const uint64_t key = uint64_t{owner} << 44 | static_cast<uint64_t>(graph.index & 0xFFFF) << 28 |
                       static_cast<uint32_t>(index);
  AccountId unkept = 0;
  AccountId& account = HasRoomFor(sizeof key) ? known[key] : unkept;
  if (account == 0) {
    const Lock lock(g_graphs.mutex());
    account =
        g_recorder.catalog.FindAccount(owner, AccountKind::kTensor, NameOfTensor(graph, index),
                                       static_cast<int32_t>(graph.index * 1'000'003 + index));
  }
  latest = {&graph, index, owner, account};
  return account;
}

struct FoundTensor {
  const Graph* graph = nullptr;  // Null: none.
  int index = 0;

  const abi::Tensor& tensor() const { return graph->reader.Tensors()[index]; }
};

FoundTensor FindAmong(const Graph& graph, std::span<const int> tensors, const void* data) {
  for (const int index : tensors) {
    const abi::Tensor* tensor = graph.reader.TensorAt(index);
    if (tensor != nullptr && tensor->data == data && tensor->IsDynamic()) return {&graph, index};
  }
  return {};
}

// WHILE and IF copy their tensors into and out of the two subgraphs that they name.
FoundTensor FindInCalledSubgraphs(const Graph& graph, const abi::Node& node, const void* data) {
  const size_t place = graph.reader.IndexOf(&node);
  const int32_t code = place < graph.nodes.size() ? graph.nodes[place].builtin_code : 0;
  if ((code != abi::kWhile && code != abi::kIf) || node.builtin_data == nullptr) return {};
  const std::vector<Graph*>& graphs = graph.interpreter->graphs;
  for (const size_t index : std::span(static_cast<const int*>(node.builtin_data), 2)) {
    const Graph* called = index < graphs.size() ? graphs[index] : nullptr;
    if (called == nullptr) continue;
    for (const auto tensors : {called->reader.Inputs(), called->reader.Outputs()}) {
      if (const FoundTensor found = FindAmong(*called, tensors, data); found.graph != nullptr)
        return found;
    }
  }
  return {};
}

// The tensor of the running op whose data is the undecided block.
FoundTensor FindTensorOfOp(const ThreadState& thread) {
  const Scope* scope = Innermost(thread);
  if (!g_classification.may_be_tensor || scope == nullptr || NodeOf(*scope) == nullptr) return {};
  // An exception can leave an op's scope open, and another thread end its interpreter.
  if (Load(GraphOf(*scope)->context) == nullptr) return {};
  const void* data = thread.recorder.undecided_address();
  const KnownTensor& latest = LatestTensorOf(scope->id, *GraphOf(*scope));
  if (latest.owner == scope->id && latest.graph != nullptr &&
      Load(latest.graph->context) != nullptr &&
      latest.graph->interpreter == GraphOf(*scope)->interpreter) {
    const FoundTensor found = FindAmong(*latest.graph, {&latest.index, 1}, data);
    if (found.graph != nullptr) return found;
  }
  const abi::Node& node = *NodeOf(*scope);
  for (const auto* tensors : {node.outputs, node.temporaries}) {
    const FoundTensor found = FindAmong(*GraphOf(*scope), abi::Items(tensors), data);
    if (found.graph != nullptr) return found;
  }
  return FindInCalledSubgraphs(*GraphOf(*scope), node, data);
}

bool IsHeapBlock(Block block) {
  return block.account != 0 && block.account != BlockMap::kWatched &&
         AllocatorOf(g_recorder.storage.account(block.account).kind) == Allocator::kHeap;
}

// 0 if there is no such tensor.
AccountId ClaimantOf(const ThreadState& thread, FoundTensor found, OwnerId owner) {
  // Another thread may have freed the block, and got the address back for this tensor.
  if (found.graph == nullptr || !IsHeapBlock(g_recorder.blocks.Peek(found.tensor().data))) return 0;
  g_plain_sites.NoteTensor(g_classification.site);
  const AccountId account = AccountOfTensor(owner, *found.graph, found.index);
  ReassignInMeasures(thread.recorder.undecided_address(), account);
  return account;
}

bool ClaimAsTensor(ThreadState& thread, FoundTensor found, OwnerId owner) {
  const AccountId account = ClaimantOf(thread, found, owner);
  if (account != 0 && !thread.recorder.TryDecide(g_recorder, account)) {
    thread.recorder.Decide(g_recorder, account, abi::SettledShapeOf(found.tensor()));
  }
  return account != 0;
}

bool ClaimAsArenaOf(ThreadState& thread, Graph& graph) {
  const auto address = reinterpret_cast<uintptr_t>(thread.recorder.undecided_address());
  const uint64_t bytes = thread.recorder.undecided_bytes();
  const auto kind = ArenaKindOf(graph, address, bytes);
  if (!kind) return false;
  const AccountId account = g_recorder.catalog.FindAccount(graph.owner_id, *kind);
  ReassignInMeasures(thread.recorder.undecided_address(), account);
  thread.recorder.Decide(g_recorder, account);
  OnArenaAllocated(graph, *kind, {address, static_cast<int64_t>(bytes)});
  return true;
}

bool ClaimAsArena(ThreadState& thread) {
  Classification& classification = g_classification;
  if (classification.planning.graph == nullptr ||
      thread.recorder.undecided_bytes() < kArenaAlignment) {
    return false;
  }
  // The call that planned may have returned long ago, and another thread ended the interpreter.
  const Lock lock(g_graphs.mutex());
  if (Graph* graph = g_graphs.Resolve(classification.planning))
    return ClaimAsArenaOf(thread, *graph);
  classification.planning = {};
  return false;
}

void LeaveInHeap(ThreadState& thread) {
  g_plain_sites.NotePlainBlock(g_classification.site, thread.recorder.undecided_bytes());
  thread.recorder.Decide(g_recorder);
}

void ReleaseReplaced(ThreadState& thread) {
  Classification& classification = g_classification;
  for (size_t index = 0; index < classification.replaced_count; ++index) {
    thread.recorder.Remove(g_recorder, classification.replaced_addresses[index],
                           classification.replaced[index]);
  }
  classification.replaced_count = 0;
}

bool PutOffFree(Classification& classification, const void* address) {
  if (classification.replaced_count == classification.replaced.size()) return false;
  const Block block = g_recorder.blocks.Take(address);
  if (block.account == 0) return true;
  classification.replaced_addresses[classification.replaced_count] = address;
  classification.replaced[classification.replaced_count++] = block;
  return true;
}

}  // namespace

void DecideBlock(ThreadState& thread, Graph* next_graph, const abi::Node* next_node) {
  const bool is_claimed =
      ClaimAsTensor(thread, FindTensorOfOp(thread), PayerOf(thread, Innermost(thread), true)) ||
      ClaimAsArena(thread) ||
      (next_node != nullptr && g_classification.may_be_tensor &&
       ClaimAsTensor(thread,
                     FindAmong(*next_graph, abi::Items(next_node->outputs),
                               thread.recorder.undecided_address()),
                     next_graph->owner_id));
  if (!is_claimed) LeaveInHeap(thread);
  ReleaseReplaced(thread);
}

bool DecideBeforeFree(ThreadState& thread, const void* address) {
  // A tensor or an arena that grows may free its old block before it stores the new.
  if (g_classification.replaced_count == 0) {
    const Block freed = g_recorder.blocks.Peek(address);
    if (freed.account != 0 && freed.account != BlockMap::kWatched && !IsHeapBlock(freed)) {
      return PutOffFree(g_classification, address);
    }
  }
  const FoundTensor found = FindTensorOfOp(thread);
  const AccountId tensor = ClaimantOf(thread, found, PayerOf(thread, Innermost(thread), true));
  if (tensor == 0) {
    if (!ClaimAsArena(thread)) LeaveInHeap(thread);
  } else if (!thread.recorder.TryDecide(g_recorder, tensor)) {
    // It needs its shape, and a resize frees the old dims before it stores the new.
    if (found.tensor().dims == address && PutOffFree(g_classification, address)) return true;
    thread.recorder.Decide(g_recorder, tensor, abi::SettledShapeOf(found.tensor()));
  }

  ReleaseReplaced(thread);
  return false;
}

void ClaimIfMissed(ThreadState& thread, const Graph& graph, int tensor_index) {
  const abi::Tensor& tensor = graph.reader.Tensors()[tensor_index];
  const Block block = g_recorder.blocks.Peek(tensor.data);
  if (block.account == 0 || block.account == BlockMap::kWatched) return;
  Account& charged = g_recorder.storage.account(block.account);
  if (IsHeapBlock(block)) {
    const InsideTfmon inside(thread);
    const AccountId account = AccountOfTensor(charged.owner, graph, tensor_index);
    ReassignInMeasures(tensor.data, account);
    thread.recorder.Transfer(g_recorder, tensor.data, account, abi::SettledShapeOf(tensor));
  } else if (Load(charged.shape.rank) < 0 && abi::FillsBlock(tensor, Load(charged.largest_block))) {
    const InsideTfmon inside(thread);
    const Lock lock(g_recorder.ledger);
    SetShape(charged, abi::SettledShapeOf(tensor));
  }
}

}  // namespace tfmon
