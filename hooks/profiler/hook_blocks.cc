#include "hooks/profiler/hook_blocks.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "buffer/os/kernel_copier.h"
#include "hooks/heap/measuring.h"
#include "hooks/heap/scopes.h"
#include "hooks/profiler/hook_scopes.h"
#include "hooks/tflite/subgraph_reader.h"

namespace tfmon {

constinit HookBlocks g_hook_blocks{};

namespace {

// The tensor that a hook reported last on the thread.
struct NewTensor {
  const void* tensor = nullptr;
  const void* data = nullptr;
  Block block;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local NewTensor g_new_tensor;

// With `bytes`, only a block of that size: the other is the arena's new one.
std::optional<Block> Extract(std::multimap<uintptr_t, Block>& blocks, uintptr_t key,
                             std::optional<size_t> bytes) {
  const auto [first, last] = blocks.equal_range(key);
  const auto found = std::find_if(
      first, last, [&](const auto& entry) { return !bytes || entry.second.bytes == *bytes; });
  if (found == last) return std::nullopt;
  return blocks.extract(found).mapped();
}

void Release(ThreadState& thread, uintptr_t key, Block block, const Shape& shape) {
  thread.recorder.Charge(g_recorder, reinterpret_cast<void*>(key), block.account,
                         Change::Free(static_cast<int64_t>(block.bytes)), shape);
}

void KeepShape(Block block, const abi::Tensor& tensor) {
  Account& account = g_recorder.storage.account(block.account);
  const Lock lock(g_recorder.ledger);
  if (FillsBlock(tensor, account.largest_block)) SetShape(account, abi::ShapeOf(tensor));
}

uintptr_t KeyOfArena(int arena_id) { return static_cast<uint32_t>(arena_id); }

// An arena's old block and its new differ in size. No block's address is odd.
const void* MeasuredKeyOfArena(int arena_id, size_t bytes) {
  constexpr auto kScatter = static_cast<uintptr_t>(0x9E3779B97F4A7C15);
  return reinterpret_cast<const void*>((KeyOfArena(arena_id) * kScatter + bytes) << 1 | 1);
}

}  // namespace

HookBlocks::Blocks& HookBlocks::blocks() {
  mutex_.CheckHeld();
  if (blocks_ == nullptr) blocks_ = new Blocks;
  return *blocks_;
}

void HookBlocks::CountNewestArena(uintptr_t key, int sign) {
  const auto [first, last] = blocks().arenas.equal_range(key);
  if (first == last) return;
  const Block& newest = std::prev(last)->second;
  blocks().newest_arena_bytes[newest.account] += sign * static_cast<int64_t>(newest.bytes);
}

void HookBlocks::AddTensor(ThreadState& thread, const abi::Tensor& tensor, size_t bytes) {
  if (bytes == 0 || tensor.data == nullptr || g_recorder.IsPaused() || !HasRoomFor(sizeof(Block)))
    return;
  Catalog& catalog = g_recorder.catalog;
  const Block block{
      catalog.FindAccount(PayerOf(thread, Innermost(thread), true), AccountKind::kTensor,
                          catalog.InternName(tensor.name != nullptr ? tensor.name : "")),
      bytes};
  // If the runtime did not pause for it, the heap has counted it already.
  if (const Block counted = g_recorder.blocks.Take(tensor.data); counted.account != 0) {
    thread.recorder.Remove(g_recorder, tensor.data, counted);
  }
  AddToMeasures(tensor.data, block);
  const Lock lock(mutex_);
  blocks().tensors.emplace(reinterpret_cast<uintptr_t>(tensor.data), block);
  // Its dims are the old ones if it is being resized. Its bytes then are, too.
  thread.recorder.Charge(
      g_recorder, tensor.data, block.account,
      Change::Allocation(static_cast<int64_t>(bytes), thread.recorder.is_steady()),
      FillsBlock(tensor, bytes) ? abi::ShapeOf(tensor) : Shape{});
  g_new_tensor = {&tensor, tensor.data, block};
}

void HookBlocks::RemoveTensor(ThreadState& thread, const abi::Tensor& tensor) {
  const auto address = reinterpret_cast<uintptr_t>(tensor.data);
  const Lock lock(mutex_);
  if (const auto block = Extract(blocks().tensors, address, std::nullopt)) {
    KeepShape(*block, tensor);
    RemoveFromMeasures(tensor.data);
    Release(thread, address, *block, abi::ShapeOf(tensor));
  }
}

void HookBlocks::ReadShapeOfNewTensor() {
  const NewTensor added = std::exchange(g_new_tensor, {});
  if (added.tensor == nullptr) return;
  const Account& account = g_recorder.storage.account(added.block.account);
  if (Load(account.shape.rank) >= 0 ||
      added.block.bytes != static_cast<uint64_t>(Load(account.largest_block)))
    return;
  // Its release is reported before its end, and waits for this lock. But the runtime may have moved
  // its array of tensors.
  const Lock lock(mutex_);
  if (!blocks().tensors.contains(reinterpret_cast<uintptr_t>(added.data))) return;
  KernelCopier copier;
  std::optional<abi::Tensor> tensor = copier.Read(static_cast<const abi::Tensor*>(added.tensor));
  const auto dims = tensor && tensor->data == added.data ? copier.Read(tensor->dims) : std::nullopt;
  if (!dims || dims->size < 0 || dims->size > Shape::kMaxRank) return;
  const char* copy =
      copier.View(reinterpret_cast<uintptr_t>(tensor->dims), sizeof(int) * (1 + dims->size));
  if (copy == nullptr) return;
  tensor->dims = reinterpret_cast<const abi::IntArray*>(copy);
  KeepShape(added.block, *tensor);
}

void HookBlocks::AddArena(ThreadState& thread, int subgraph, int arena_id, size_t bytes) {
  if (bytes == 0 || g_recorder.IsPaused() || !HasRoomFor(sizeof(Block))) return;
  const Block block{
      g_recorder.catalog.FindAccount(SubgraphOwnerOfHooks(subgraph), AccountKind::kArena), bytes};
  AddToMeasures(MeasuredKeyOfArena(arena_id, bytes), block);
  const Lock lock(mutex_);
  CountNewestArena(KeyOfArena(arena_id), -1);
  blocks().arenas.emplace(KeyOfArena(arena_id), block);
  CountNewestArena(KeyOfArena(arena_id), 1);
  thread.recorder.Charge(
      g_recorder, reinterpret_cast<void*>(KeyOfArena(arena_id)), block.account,
      Change::Allocation(static_cast<int64_t>(bytes), thread.recorder.is_steady()));
  const Account& account = g_recorder.storage.account(block.account);
  if (Subgraph* record = g_recorder.catalog.FindSubgraph(account.owner)) {
    record->head_bytes = std::max(record->head_bytes, blocks().newest_arena_bytes[block.account]);
  }
}

void HookBlocks::RemoveArena(ThreadState& thread, int arena_id, size_t bytes) {
  RemoveFromMeasures(MeasuredKeyOfArena(arena_id, bytes));
  const Lock lock(mutex_);
  CountNewestArena(KeyOfArena(arena_id), -1);
  const std::optional<Block> block = Extract(blocks().arenas, KeyOfArena(arena_id), bytes);
  CountNewestArena(KeyOfArena(arena_id), 1);
  if (block) Release(thread, KeyOfArena(arena_id), *block, {});
}

}  // namespace tfmon
