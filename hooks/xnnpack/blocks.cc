#include "hooks/xnnpack/blocks.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "hooks/graph/stored_weights.h"

namespace tfmon {
namespace {

AddressRange RangeOf(const LoggedBlock& block) {
  return {block.address, block.address + block.bytes};
}

// The blocks that the delegate's own prepare may have made, before it had any kernel.
class SetupBlocks {
 public:
  explicit SetupBlocks(const Graph& graph) : graph_(graph) {}

  std::optional<AddressRange> Holding(uintptr_t address, size_t bytes) {
    const Block exact = g_recorder.blocks.Peek(reinterpret_cast<const void*>(address));
    if (exact.bytes >= bytes && IsOne(address, exact))
      return AddressRange{address, static_cast<uintptr_t>(address + exact.bytes)};
    if (!large_) ListLarge(large_.emplace());
    const auto after = large_->lower_bound(address + bytes);
    if (after == large_->end() || after->second > address) return std::nullopt;
    return AddressRange{after->second, after->first};
  }

 private:
  void ListLarge(std::map<uintptr_t, uintptr_t>& large) const {
    for (uintptr_t from = 0; from != UINTPTR_MAX;) {
      const auto [start, block] = g_recorder.blocks.FindLargeBlock(from);
      if (IsOne(start, block)) large[start + block.bytes] = start;
      from = block.account != 0 ? start + 1 : start;
    }
  }

  bool IsOne(uintptr_t address, Block block) const {
    const Storage& storage = g_recorder.storage;
    if (block.account == 0 || block.account >= storage.Count(Table::kAccounts)) return false;
    const OwnerRecord& owner = storage.owner(storage.account(block.account).owner);
    if (owner.kind != OwnerKind::kDelegate || owner.phase != Phase::kInit ||
        owner.model != graph_.owner->model) {
      return false;
    }
    const auto maker = graph_.partitions.find(owner.node);
    return maker == graph_.partitions.end() || maker->second.blocks.Find(address) == nullptr;
  }

  const Graph& graph_;
  std::optional<std::map<uintptr_t, uintptr_t>> large_;  // Their starts, by their ends.
};

class BlockGiver {
 public:
  BlockGiver(Graph& graph, const XnnpackTables& tables, Partition& partition,
             std::map<int, DelegatedLayer>& layers)
      : graph_(graph),
        tables_(tables),
        partition_(partition),
        layers_(layers),
        operators_(tables.ops.count) {
    for (const uintptr_t table :
         {tables.ops.block->address, tables.values.block->address, tables.workspace.begin}) {
      given_.insert(table);
    }
    for (size_t step = 0; step < operators_.size(); ++step) {
      for (const uintptr_t word : tables.ops[step]) {
        const LoggedBlock* block = Ungiven(word);
        if (block != nullptr && block->phase == Phase::kInit && block->bytes <= kLargestStructure)
          operators_[step].push_back(block);
      }
    }
  }

  // Every operator keeps them in one field: the one that fits the most layers.
  void GivePackedWeights() {
    std::map<size_t, size_t> votes;
    for (size_t step = 0; step < operators_.size(); ++step) {
      const abi::Tensor* kernel = KernelOf(LayerOf(step));
      if (kernel == nullptr) continue;
      for (const LoggedBlock* op : operators_[step]) {
        for (size_t field = 0; field < op->Words().size(); ++field) {
          const LoggedBlock* block = Ungiven(op->Words()[field]);
          if (block != nullptr && LooksPacked(*block, *kernel)) votes[field] += block->bytes;
        }
      }
    }
    const auto best = std::max_element(votes.begin(), votes.end(),
                                       [](auto& a, auto& b) { return a.second < b.second; });
    for (size_t step = 0; step < operators_.size() && best != votes.end(); ++step) {
      for (const LoggedBlock* op : operators_[step]) {
        const LoggedBlock* block =
            best->first < op->Words().size() ? Ungiven(op->Words()[best->first]) : nullptr;
        // A resize keeps a table for each pixel there, which it makes later.
        if (block != nullptr && block->is_aligned &&
            (block->phase == Phase::kInit || KernelOf(LayerOf(step)) != nullptr)) {
          Give(*block, step, &DelegatedLayer::packed_bytes, Detail::kPackedWeights);
        }
      }
    }
    // With a weight cache they are in no block of the layer's.
    for (auto& [node, layer] : layers_) {
      if (layer.packed_bytes == 0 && KernelOf(&layer) != nullptr) layer.packed_bytes = kUnknown;
    }
  }

  void GiveOperators() {
    // Ops are made in turn. A word can point at another's block by chance, or be a stale copy.
    std::vector<uint32_t> next_made(operators_.size() + 1, UINT32_MAX);
    for (size_t step = operators_.size(); step-- > 0;) {
      next_made[step] = next_made[step + 1];
      for (const LoggedBlock* op : operators_[step])
        next_made[step] = std::min(next_made[step], op->order);
    }
    uint32_t last_made = 0;
    for (size_t step = 0; step < operators_.size(); ++step) {
      Follow(step, last_made, next_made[step + 1]);
      for (const LoggedBlock* op : operators_[step]) last_made = std::max(last_made, op->order);
      if (DelegatedLayer* layer = LayerOf(step))
        layer->operator_bytes += static_cast<int64_t>(tables_.ops.RecordBytes());
    }
  }

  // Each goes to the first layer that uses its tensor, or to the one that writes it.
  void GiveValueRecords() {
    DenseMap<int, DelegatedLayer*> first_users;
    for (auto& [index, layer] : layers_) {
      for (const int covered : layer.nodes) {
        const abi::Node& node = graph_.reader.NodeAt(covered);
        for (const abi::IntArray* tensors : {node.inputs, node.outputs}) {
          for (const int tensor : abi::Items(tensors)) first_users.insert({tensor, &layer});
        }
      }
    }
    const auto record_bytes = static_cast<int64_t>(tables_.values.RecordBytes());
    for (const auto& [value, tensor] : tables_.tensor_of) {
      if (const auto user = first_users.find(tensor); user != first_users.end())
        user->second->operator_bytes += record_bytes;
    }
    for (size_t step = 0; step < operators_.size(); ++step) {
      for (const uint32_t value : tables_.written_by[step]) {
        if (tables_.TensorOf(value) < 0 && LayerOf(step) != nullptr)
          LayerOf(step)->operator_bytes += record_bytes;
      }
    }
  }

  // For these the order says nothing, so the field that leads to the most blocks is believed first.
  void GiveLaterBlocks() {
    std::vector<const Leads*> fields;
    fields.reserve(later_.size());
    for (const auto& [field, leads] : later_) fields.push_back(&leads);
    std::stable_sort(fields.begin(), fields.end(),
                     [](const Leads* a, const Leads* b) { return a->size() > b->size(); });
    for (const Leads* leads : fields) {
      for (const auto& [block, step] : *leads) {
        // What a convolution aligns then is a row of zeros.
        if (block->is_aligned && KernelOf(LayerOf(step)) != nullptr) {
          Give(*block, step, &DelegatedLayer::operator_bytes);
        } else {
          Give(*block, step, &DelegatedLayer::indirection_bytes, Detail::kIndirection);
        }
      }
    }
  }

  // A layer with a kernel has an operator. If it was not found, neither were its blocks.
  void MarkUnfoundOperators() {
    DenseSet<int> found;  // By node: one can take several steps.
    for (size_t step = 0; step < operators_.size(); ++step) {
      if (!operators_[step].empty()) found.insert(partition_.workspace.steps[step]);
    }
    for (size_t step = 0; step < operators_.size(); ++step) {
      DelegatedLayer* layer = LayerOf(step);
      if (KernelOf(layer) != nullptr && !found.contains(layer->node))
        layer->indirection_bytes = layer->operator_bytes = kUnknown;
    }
  }

  // The delegate's, and then those that XNNPACK makes to run in another type.
  void GiveCopies() {
    if (!std::exchange(partition_.knows_copies, true)) FindCopies();
    DenseMap<int, DelegatedLayer*> first_readers;  // By the node that unpacks.
    for (auto& [node, layer] : layers_) {
      for (const int covered : layer.nodes) first_readers.insert({covered, &layer});
    }
    for (const WeightCopy& copy : partition_.copies) {
      const auto reader = first_readers.find(UnpackerOf(graph_, copy.tensor));
      if (reader == first_readers.end()) continue;
      reader->second->copy_bytes +=
          static_cast<int64_t>(graph_.reader.Tensors()[copy.tensor].bytes);
      partition_.named.push_back({copy.block, Detail::kWeightCopies});
    }
    const std::optional<size_t> field = DataField();
    for (size_t value = 0; value < tables_.values.count && field; ++value) {
      const LoggedBlock* block = Ungiven(tables_.values[value][*field]);
      if (block != nullptr && block->phase == Phase::kInit)
        Give(*block, tables_.plan[value].first_step, &DelegatedLayer::copy_bytes,
             Detail::kWeightCopies);
    }
  }

 private:
  using Leads = std::vector<std::pair<const LoggedBlock*, size_t>>;  // To blocks, from steps.

  const LoggedBlock* Ungiven(uintptr_t word) const {
    const LoggedBlock* block = partition_.blocks.Find(word);
    return block != nullptr && !given_.contains(word) ? block : nullptr;
  }

  DelegatedLayer* LayerOf(size_t step) const {
    const auto found = layers_.find(partition_.workspace.steps[step]);
    return found != layers_.end() ? &found->second : nullptr;
  }

  void Give(const LoggedBlock& block, size_t step, int64_t DelegatedLayer::* figure,
            Detail detail = Detail::kNone) {
    if (!given_.insert(block.address).second) return;
    if (DelegatedLayer* layer = LayerOf(step)) layer->*figure += static_cast<int64_t>(block.bytes);
    if (detail != Detail::kNone) partition_.named.push_back({RangeOf(block), detail});
  }

  // As the model stores it. Null for a layer that packs none.
  const abi::Tensor* KernelOf(const DelegatedLayer* layer) const {
    if (layer == nullptr) return nullptr;
    const std::span<const int> inputs = abi::Items(graph_.reader.NodeAt(layer->node).inputs);
    return inputs.size() > 1 && abi::HasKernel(graph_.nodes[layer->node].builtin_code)
               ? StoredFormOf(graph_, inputs[1])
               : nullptr;
  }

  // An operator's other blocks are zeros or hold pointers.
  bool LooksPacked(const LoggedBlock& block, const abi::Tensor& kernel) const {
    if (!block.is_aligned || block.phase != Phase::kInit || block.bytes < kernel.bytes / 2)
      return false;
    if (block.bytes > kLargestStructure && block.bytes >= kernel.bytes) return true;
    const auto words = block.Words().first(std::min<size_t>(block.Words().size(), 512));
    return std::any_of(words.begin(), words.end(), [](uintptr_t word) { return word != 0; }) &&
           std::none_of(words.begin(), words.end(), [&](uintptr_t word) {
             return graph_.runtime->code.Contains(word) || partition_.blocks.Find(word) != nullptr;
           });
  }

  void Follow(size_t step, uint32_t made_after, uint32_t made_before) {
    std::vector<const LoggedBlock*> blocks = operators_[step];
    while (!blocks.empty()) {
      const LoggedBlock& block = *blocks.back();
      blocks.pop_back();
      if (given_.contains(block.address)) continue;
      Give(block, step, &DelegatedLayer::operator_bytes);
      if (block.bytes > kLargestStructure) continue;
      const std::span<const uintptr_t> words = block.Words();
      for (size_t field = 0; field < words.size(); ++field) {
        const LoggedBlock* next = words[field] != 0 ? Ungiven(words[field]) : nullptr;
        if (next == nullptr) continue;
        if (next->phase != Phase::kInit) {
          later_[{block.bytes, field}].emplace_back(next, step);
        } else if (next->order >= made_after && next->order < made_before) {
          blocks.push_back(next);
        }
      }
    }
  }

  // Only once: a value can go on pointing at a copy that was freed after packing.
  void FindCopies() {
    SetupBlocks setup_blocks(graph_);
    const auto bytes_of = [&](int tensor) { return graph_.reader.Tensors()[tensor].bytes; };
    for (auto [value, tensor] : tables_.tensor_of) {
      const std::span<const uintptr_t> record = tables_.values[value];
      // Newer versions leave out the last DEQUANTIZE. The value's size tells which form it has.
      while (UnpackerOf(graph_, tensor) >= 0 && !Holds(record, bytes_of(tensor)))
        tensor = SourceOf(graph_, tensor);
      if (UnpackerOf(graph_, tensor) < 0) continue;
      for (const uintptr_t word : record) {
        const auto block =
            word >= kLargestStructure ? setup_blocks.Holding(word, bytes_of(tensor)) : std::nullopt;
        // The delegate also keeps each form on the way.
        for (; block && UnpackerOf(graph_, tensor) >= 0; tensor = SourceOf(graph_, tensor)) {
          if (graph_.copied_tensors.insert(tensor).second)
            partition_.copies.push_back({tensor, *block});
        }
        if (block) break;
      }
    }
  }

  // Of a value's record. Its other pointers are to scales.
  std::optional<size_t> DataField() const {
    for (size_t value = 0; value < tables_.values.count && !tables_.plan.empty(); ++value) {
      if (tables_.plan[value].bytes == 0) continue;
      const std::span<const uintptr_t> record = tables_.values[value];
      const uintptr_t data = tables_.workspace.begin + tables_.plan[value].offset;
      return std::find(record.begin(), record.end(), data) - record.begin();
    }
    return std::nullopt;
  }

  Graph& graph_;
  const XnnpackTables& tables_;
  Partition& partition_;
  std::map<int, DelegatedLayer>& layers_;
  DenseSet<uintptr_t> given_;
  std::vector<std::vector<const LoggedBlock*>> operators_;  // By step.
  std::map<std::pair<size_t, size_t>, Leads> later_;        // By a structure's size and field.
};

}  // namespace

void GiveBlocksToLayers(Graph& graph, const XnnpackTables& tables, Partition& partition,
                        std::map<int, DelegatedLayer>& layers) {
  BlockGiver giver(graph, tables, partition, layers);
  giver.GivePackedWeights();
  giver.GiveOperators();
  giver.GiveValueRecords();
  giver.GiveLaterBlocks();
  giver.GiveCopies();
  giver.MarkUnfoundOperators();
  partition.named.push_back({tables.workspace, Detail::kWorkspace});
}

// A variable is an object that holds a dynamic tensor, after a word or two.
void NameVariables(Partition& partition) {
  partition.blocks.ForEach([&](const LoggedBlock& object) {
    if (object.phase != Phase::kInvoke || object.bytes > 2 * sizeof(abi::Tensor)) return;
    for (size_t word = 1; word * sizeof(void*) + sizeof(abi::Tensor) <= object.bytes; ++word) {
      abi::Tensor tensor{.allocation_type = abi::kConstant};
      std::memcpy(&tensor, &object.Words()[word], sizeof tensor);
      const LoggedBlock* data = partition.blocks.Find(reinterpret_cast<uintptr_t>(tensor.data));
      if (data != nullptr && tensor.allocation_type == abi::kDynamic &&
          abi::FillsBlock(tensor, data->bytes)) {
        partition.named.push_back({RangeOf(*data), Detail::kVariables});
      }
    }
  });
}

}  // namespace tfmon
