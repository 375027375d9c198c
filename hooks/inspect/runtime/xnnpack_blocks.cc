#include "hooks/inspect/runtime/xnnpack_blocks.h"

#include <algorithm>
#include <map>
#include <set>

#include "hooks/graph/stored_weights.h"
#include "hooks/inspect/runtime/xnnpack_plan.h"
#include "hooks/xnnpack/blocks.h"
#include "hooks/xnnpack/delegated_layers.h"
#include "hooks/xnnpack/tables.h"

namespace tfmon::inspect {
namespace {

AddressRange ExtentOf(const LoggedBlock& block) {
  return {block.address, block.address + block.bytes};
}

// A row of zeros holds one byte throughout, which in a quantised model is the zero point.
bool IsUniform(const LoggedBlock& block) {
  constexpr size_t kMostCheckedBytes = 64 << 10;
  const size_t bytes = block.bytes - std::min<size_t>(block.slack_bytes, block.bytes / 2);
  const auto words = block.Words().first(std::min(bytes, kMostCheckedBytes) / kWord);
  return std::ranges::count(words, words[0]) == std::ssize(words);
}

// The allocator's rounding can leave several sizes that an array's records may have. Records look
// alike, so at the true size the most words equal those one record further on.
size_t RecordBytesOf(const RecordArray& array) {
  constexpr size_t kMostComparedWords = 4096;
  const std::span<const uintptr_t> words = array.block->Words();
  const size_t longest = words.size() / array.count;
  const size_t slack_words = array.block->slack_bytes / kWord / array.count;
  const size_t shortest = longest - std::min(longest - 1, slack_words);
  const size_t compared = std::min((array.count - 1) * shortest, kMostComparedWords);
  const auto likeness_at = [&](size_t stride) {
    size_t likeness = 0;
    for (size_t index = 0; index < compared; ++index) {
      if (words[index] != 0 && words[index + stride] != 0)
        likeness += words[index] == words[index + stride] ? 2 : 1;
    }
    return likeness;
  };
  size_t best = longest;
  for (size_t stride = longest - 1; stride >= shortest; --stride) {
    if (likeness_at(stride) > likeness_at(best)) best = stride;
  }
  return best * kWord;
}

class PartitionRecoverer {
 public:
  PartitionRecoverer(MirroredHeap& heap, Graph& graph, size_t node)
      : heap_(heap),
        graph_(graph),
        index_(node),
        node_(graph.reader.NodeAt(node)),
        partition_(graph.partitions[node]),
        model_(graph.interpreter->model->id),
        init_account_(g_recorder.catalog.HeapAccount(graph.nodes[node].OwnerOf(Phase::kInit))) {
    const std::span<const int> replaced = abi::NodesReplacedBy(node_);
    partition_.replaced_nodes = {replaced.begin(), replaced.end()};
  }

  PartitionOutcome Recover() {
    partition_.is_read = true;
    partition_.unread = Unread::kBlocksUnseen;
    if (!FindTables()) return {.is_read = partition_.unread == Unread::kNone};
    if (tables_.workspace.size() != 0 && heap_.IsNewerThanWalk(tables_.workspace))
      return {.has_changed = true};
    FindOperatorsBlocks();
    // The first reading tells which blocks are packed weights, and which layer each op is.
    partition_.knows_copies = true;
    Read();
    if (partition_.unread != Unread::kNone) return {};
    SetCopiesApart();
    FindLaterBlocks();
    partition_.knows_copies = false;
    Read();
    DoubtLayers();
    return {.is_read = true, .has_plan = !plan_.empty(), .setup_bytes = ClaimAll()};
  }

 private:
  // A block that pointers from an op lead to.
  struct OpsBlock {
    size_t step = 0;
    int depth = 0;  // 0 for an operator.
    bool is_doubtful = false;
  };

  void Log(LoggedBlock block) {
    block.account = init_account_;
    block.is_aligned = block.phase == Phase::kInit;
    blocks_.try_emplace(block.address, block);
  }

  // Makes the partition's log that of the blocks found so far.
  void Publish() {
    mapped_.emplace();
    partition_.blocks = {};
    for (const auto& [address, block] : blocks_) {
      mapped_->Add(address, block.bytes, init_account_);
      partition_.blocks.Add(block);
    }
    for (const LoggedBlock& copy : delegates_copies_)
      mapped_->Add(copy.address, copy.bytes, init_account_);
  }

  void Read() {
    Publish();
    partition_.freed_tables.clear();
    if (!plan_.empty()) partition_.freed_tables.push_back(plan_);
    ReadPartition(graph_, index_, partition_);
    if (partition_.freed_tables.empty()) plan_.clear();
  }

  std::vector<LoggedBlock> ChildrenOf(std::span<const uintptr_t> words) const {
    std::vector<LoggedBlock> children;
    for (const uintptr_t word : words) {
      if (const auto block = word != 0 ? heap_.BlockAt(word) : std::nullopt)
        children.push_back(*block);
    }
    return children;
  }

  // A hash map's nodes have one size in libstdc++ and another in libc++, which glibc rounds alike.
  // Only the second keeps the hash, which for a tensor's index is that index.
  void LogListAt(uintptr_t link) {
    constexpr size_t kLargestNodeBytes = 40;
    std::vector<LoggedBlock> nodes;
    for (; link != 0; link = nodes.back().Words()[0]) {
      const std::optional<LoggedBlock> node = heap_.BlockAt(link);
      if (!node || node->bytes > kLargestNodeBytes || nodes.size() > graph_.reader.Tensors().size())
        return;
      nodes.push_back(*node);
    }
    const bool has_hashes = std::ranges::all_of(nodes, [](const LoggedBlock& node) {
      return node.Words()[1] == static_cast<uint32_t>(node.Words()[2]);
    });
    // A map to pointers has padding where this one has its values.
    const size_t pair = has_hashes ? 2 : 1;
    const bool has_values = std::ranges::any_of(nodes, [&](const LoggedBlock& node) {
      return uint64_t{node.Words()[pair]} >> 32 != uint64_t{nodes[0].Words()[pair]} >> 32;
    });
    for (LoggedBlock& node : nodes) {
      if (has_values) node.bytes = (pair + 1) * kWord;
      Log(node);
    }
  }

  bool FindTables() {
    const std::optional<LoggedBlock> kernel =
        heap_.BlockAt(reinterpret_cast<uintptr_t>(node_.user_data));
    if (!kernel || kernel->bytes > kLargestStructure) return false;
    Log(*kernel);
    for (const LoggedBlock& child : ChildrenOf(kernel->Words())) {
      Log(child);
      for (const LoggedBlock& array :
           ChildrenOf(child.Words().first(std::min<size_t>(child.Words().size(), 8))))
        Log(array);
    }
    Publish();
    const bool has_runtime = FindXnnpackRuntime(partition_.blocks, *kernel, tables_);
    if (!has_runtime) {
      // A node that only unpacks weights has none, and needs none.
      Read();
      return false;
    }
    std::array arrays{*tables_.ops.block, *tables_.values.block};
    arrays[0].bytes = RecordBytesOf(tables_.ops) * tables_.ops.count;
    arrays[1].bytes = RecordBytesOf(tables_.values) * tables_.values.count;
    blocks_.clear();
    Log(*kernel);
    for (const LoggedBlock& array : arrays) Log(array);
    for (const LoggedBlock& child : ChildrenOf(kernel->Words())) {
      if (child.bytes <= kLargestStructure && Holds(child.Words(), arrays[0].address)) Log(child);
      LogListAt(child.address);
    }
    Publish();
    tables_ = FindXnnpackTables(graph_.reader, node_, partition_);
    if (tables_.ops.block == nullptr) return false;
    // The log is about to be made anew.
    tables_.ops.block = &blocks_.at(arrays[0].address);
    tables_.values.block = &blocks_.at(arrays[1].address);
    fields_ = FindValueFields(graph_.reader, tables_);
    if (fields_ || tables_.workspace.size() == 0)
      plan_ = RecoverPlan(node_, tables_, fields_.value_or(ValueFields{}));
    return true;
  }

  // An operator also points to what it reads and writes, which is not its own.
  void FindOperatorsBlocks() {
    constexpr int kMostDepth = 3;
    std::set<uintptr_t> foreign{tables_.workspace.begin};
    for (const abi::Tensor& tensor : graph_.reader.Tensors()) {
      if (tensor.allocation_type == abi::kProgramsBuffer || tensor.IsDynamic())
        foreign.insert(reinterpret_cast<uintptr_t>(tensor.data));
    }
    for (const LoggedBlock& block : BlocksOfDelegate(heap_, node_)) foreign.insert(block.address);
    std::vector<std::pair<LoggedBlock, size_t>> level;  // With their steps.
    const auto add_children = [&](std::span<const uintptr_t> words, size_t step, int depth) {
      for (LoggedBlock& child : ChildrenOf(words)) {
        if (foreign.contains(child.address) || blocks_.contains(child.address) ||
            heap_.IsClaimed(child.address))
          continue;
        child.order = step + 1;
        if (IsIndirection(child)) child.phase = Phase::kPrepare;
        Log(child);
        ops_blocks_[child.address] = {step, depth};
        if (child.phase == Phase::kInit && child.bytes <= kLargestStructure)
          level.emplace_back(child, step);
      }
    };
    // Nearer blocks come first, so a stale pointer deep in one op cannot take another's operator.
    for (size_t step = 0; step < tables_.ops.count; ++step)
      add_children(tables_.ops[step], step, 0);
    for (int depth = 1; depth <= kMostDepth; ++depth) {
      for (const auto& [block, step] : std::exchange(level, {}))
        add_children(block.Words(), step, depth);
    }
  }

  // It holds the addresses of pixels, which lie close together but need not be mapped, and that of
  // a row of zeros.
  bool IsIndirection(const LoggedBlock& block) const {
    constexpr uint64_t kLargestImageBytes = uint64_t{1} << 32;
    constexpr uint64_t kEndOfAddresses = uint64_t{1} << 48;
    constexpr size_t kMostCheckedWords = 64;
    // As much as half of a table can be room that is never written.
    const auto start = block.Words().first(std::min(block.Words().size() / 2, kMostCheckedWords));
    std::vector<uintptr_t> pixels(start.begin(), start.end());
    const auto count = std::ssize(pixels);
    if (std::ranges::count(pixels, 0) > count / 3) return false;
    std::optional<uintptr_t> zeros;
    for (const uintptr_t word : pixels) {
      if (word >= kEndOfAddresses || graph_.runtime->code.Contains(word)) return false;
      const auto row =
          zeros || word == tables_.workspace.begin ? std::nullopt : heap_.BlockAt(word);
      if (row && !heap_.IsClaimed(word) && IsUniform(*row)) zeros = word;
    }
    if (zeros) std::erase(pixels, *zeros);
    if (pixels.empty()) return count > 2;
    const auto [lowest, highest] = std::ranges::minmax(pixels);
    return (zeros || lowest != highest) && highest - lowest < kLargestImageBytes;
  }

  bool IsNamed(uintptr_t address) const { return named_.contains(address); }

  // A value can go on pointing at a copy that was freed after packing, whose place another block
  // has since taken. So the block must have the value's size, or be one that the delegate holds.
  void SetCopiesApart() {
    constexpr size_t kMostExtraBytes = 128;  // XNNPACK may read this far past a value.
    NoteNames();
    if (!fields_) return;
    std::set<uintptr_t> held;
    const std::vector<LoggedBlock> of_delegate = BlocksOfDelegate(heap_, node_);
    for (const LoggedBlock& block : of_delegate) {
      for (const uintptr_t word : block.Words().first(
               std::min(block.Words().size(), 3 * graph_.reader.Tensors().size() + 256)))
        held.insert(word);
    }
    for (uint32_t value = 0; value < tables_.values.count; ++value) {
      const uintptr_t data = tables_.values[value][fields_->data];
      const uintptr_t bytes = tables_.values[value][fields_->bytes];
      const std::optional<LoggedBlock> block = heap_.BlockHolding(data);
      if (!block || IsNamed(block->address) || tables_.workspace.Contains(data) ||
          bytes > block->address + block->bytes - data)
        continue;
      const bool is_unpacked = UnpackerOf(graph_, tables_.TensorOf(value)) >= 0;
      const bool fills_block =
          data == block->address && block->bytes - bytes <= block->slack_bytes + kMostExtraBytes;
      const auto reached = ops_blocks_.find(block->address);
      if (is_unpacked && held.contains(block->address)) {
        delegates_copies_.push_back(*block);
        blocks_.erase(block->address);
        ops_blocks_.erase(block->address);
      } else if (fills_block && !heap_.IsClaimed(data) &&
                 (reached == ops_blocks_.end() || reached->second.depth > 0)) {
        // With no op's order, the block is not taken for an operator's.
        Log(*block);
        blocks_.at(block->address).order = UINT32_MAX;
        ops_blocks_.erase(block->address);
      }
    }
  }

  // A resize makes its weights in its prepare, and after TensorFlow 2.14 a pooling its zeros too.
  // The
  // library counts all that such a layer makes then as its indirection.
  void FindLaterBlocks() {
    for (const auto& [address, place] : ops_blocks_) {
      const DelegatedLayer* layer = LayerAt(place.step);
      if (layer == nullptr || place.depth == 0) continue;
      LoggedBlock& block = blocks_.at(address);
      const int code = graph_.nodes[layer->node].builtin_code;
      const bool is_pooling = code == abi::kAveragePool2d || code == abi::kMean;
      if ((code == abi::kResizeBilinear && IsNamed(address)) ||
          (is_pooling && !IsOldRelease() && (IsNamed(address) || IsUniform(block))))
        block.phase = Phase::kPrepare;
    }
  }

  // Until TensorFlow 2.14 an op's lists have no counts, and the workspace is made in the init.
  bool IsOldRelease() const { return tables_.output_count_field == 0; }

  void NoteNames() {
    named_.clear();
    for (const NamedRange& named : partition_.named) named_[named.range.begin] = named;
    layers_.clear();
    for (DelegatedLayer& layer : partition_.layers) layers_[layer.node] = &layer;
  }

  DelegatedLayer* LayerAt(size_t step) const {
    const auto found =
        layers_.find(step < partition_.op_nodes.size() ? partition_.op_nodes[step] : -1);
    return found != layers_.end() ? found->second : nullptr;
  }

  // A large block that is none of the known kinds may be another's, or a table that was not
  // recognised.
  void DoubtLayers() {
    NoteNames();
    for (auto& [address, place] : ops_blocks_) {
      const LoggedBlock& block = blocks_.at(address);
      place.is_doubtful = block.bytes > kLargestStructure && !IsNamed(address) && !IsUniform(block);
      if (DelegatedLayer* layer = LayerAt(place.step); layer != nullptr && place.is_doubtful)
        layer->indirection_bytes = layer->operator_bytes = kUnknown;
    }
  }

  // Returns the bytes of the set-up.
  int64_t ClaimAll() {
    const Part workspace_part = IsOldRelease() ? Part::kDelegateSetup : Part::kDelegateWorkspace;
    int64_t setup_bytes = 0;
    int64_t later_bytes = 0;
    const auto claim = [&](AddressRange range, Part part, Detail detail) {
      if (range.size() != 0 && heap_.Claim(range, part, detail, model_))
        (part == Part::kDelegateSetup ? setup_bytes : later_bytes) +=
            static_cast<int64_t>(range.size());
    };
    for (const auto& [range, detail] : partition_.named) {
      claim(range,
            detail == Detail::kWorkspace     ? workspace_part
            : detail == Detail::kIndirection ? Part::kDelegateWorkspace
                                             : Part::kDelegateSetup,
            detail);
    }
    for (const auto& [address, block] : blocks_) {
      const auto place = ops_blocks_.find(address);
      if (place == ops_blocks_.end() || !place->second.is_doubtful)
        claim(ExtentOf(block), Part::kDelegateSetup, Detail::kNone);
    }
    Charge(init_account_, setup_bytes);
    OwnerKey later{OwnerKind::kDelegate,         model_,         graph_.index,
                   static_cast<int32_t>(index_), Phase::kInvoke, graph_.nodes[index_].name};
    if (workspace_part == Part::kDelegateWorkspace && !plan_.empty()) later.phase = Phase::kPrepare;
    if (later_bytes != 0)
      Charge(g_recorder.catalog.HeapAccount(g_recorder.catalog.FindOwner(later)), later_bytes);
    return setup_bytes;
  }

  MirroredHeap& heap_;
  Graph& graph_;
  size_t index_;
  const abi::Node& node_;
  Partition& partition_;
  ModelId model_;
  AccountId init_account_;
  std::map<uintptr_t, LoggedBlock> blocks_;
  std::map<uintptr_t, OpsBlock> ops_blocks_;
  std::vector<LoggedBlock> delegates_copies_;
  std::optional<MappedBlocks> mapped_;
  XnnpackTables tables_;
  std::optional<ValueFields> fields_;
  std::vector<Usage> plan_;
  std::map<uintptr_t, NamedRange> named_;  // These two are of the latest reading.
  std::map<int, DelegatedLayer*> layers_;  // By node.
};

}  // namespace

std::vector<LoggedBlock> BlocksOfDelegate(const MirroredHeap& heap, const abi::Node& node) {
  // The node's parameters begin with its delegate, which lies in the object or points to it.
  const auto* parameters = static_cast<const uintptr_t*>(node.builtin_data);
  std::optional<LoggedBlock> object =
      parameters != nullptr ? heap.BlockHolding(parameters[0]) : std::nullopt;
  if (!object || object->bytes > kLargestStructure) return {};
  std::vector<LoggedBlock> blocks{*object};
  for (const uintptr_t word : object->Words()) {
    if (const auto block = word != object->address ? heap.BlockAt(word) : std::nullopt)
      blocks.push_back(*block);
  }
  return blocks;
}

PartitionOutcome RecoverPartition(MirroredHeap& heap, Graph& graph, size_t node) {
  return PartitionRecoverer(heap, graph, node).Recover();
}

}  // namespace tfmon::inspect
