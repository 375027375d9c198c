#include "hooks/xnnpack/tables.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "buffer/os/kernel_copier.h"

namespace tfmon {
namespace {

using TensorMap = std::vector<std::pair<int, uint32_t>>;

std::optional<RecordArray> ArrayAt(const BlockLog& blocks, uintptr_t address, size_t count) {
  const LoggedBlock* block = blocks.Find(address);
  if (block == nullptr || count == 0 || count > block->bytes ||
      block->bytes % (count * sizeof(uintptr_t)) > block->slack_bytes ||
      count * sizeof(uintptr_t) > block->bytes) {
    return std::nullopt;
  }
  return RecordArray{block, count};
}

bool IsPlan(const XnnpackTables& tables, std::span<const Usage> table) {
  const size_t value_count = tables.values.count;
  if (table.size() != value_count && table.size() != value_count + tables.ops.count) return false;
  for (size_t index = 0; index < table.size(); ++index) {
    const Usage& usage = table[index];
    if (usage.first_step >= tables.ops.count || tables.LastStepOf(usage) >= tables.ops.count ||
        (usage.reused_value != Usage::kNone && usage.reused_value >= value_count)) {
      return false;
    }
    if (usage.bytes == 0) continue;
    const size_t room = tables.workspace.size();
    const auto record =
        index < value_count ? tables.values[index] : tables.ops[index - value_count];
    if (usage.offset > room || usage.bytes > room - usage.offset ||
        !Holds(record, tables.workspace.begin + usage.offset)) {
      return false;
    }
  }
  return true;
}

void FindPlan(Partition& partition, XnnpackTables& tables) {
  auto& freed = partition.freed_tables;
  std::erase_if(freed, [&](const std::vector<Usage>& table) { return !IsPlan(tables, table); });
  if (freed.empty()) return;
  freed.erase(freed.begin(), freed.end() - 1);
  tables.plan = freed[0];
}

// A node of the list has a link, in libc++ a hash, and the pair.
TensorMap MapAt(const BlockLog& blocks, uintptr_t link, size_t tensor_count, size_t value_count) {
  TensorMap pairs;
  while (link != 0) {
    const LoggedBlock* node = blocks.Find(link);
    const size_t before_pair = node != nullptr ? node->bytes - sizeof(uint64_t) : 0;
    if ((before_pair != sizeof(void*) && before_pair != 2 * sizeof(void*)) ||
        pairs.size() > tensor_count) {
      return {};
    }
    std::array<uint32_t, 2> pair{};
    std::memcpy(pair.data(), node->Words().subspan(before_pair / sizeof(void*)).data(),
                sizeof pair);
    if (pair[0] >= tensor_count || pair[1] >= value_count) return {};
    pairs.emplace_back(pair[0], pair[1]);
    link = node->Words()[0];
  }
  return pairs;
}

// Tries each reading of the kernel's tensor map against what the partition's nodes must do.
class MapJudge {
 public:
  MapJudge(const SubgraphReader& reader, const abi::Node& node, const Partition& partition)
      : reader_(reader) {
    for (const int output : abi::Items(node.outputs)) outputs_.insert(output);
    for (const int index : partition.replaced_nodes) {
      const abi::Node& replaced = reader.NodeAt(index);
      for (const int output : abi::Items(replaced.outputs)) made_.insert(output);
      for (const abi::IntArray* tensors : {replaced.inputs, replaced.outputs}) {
        for (const int tensor : abi::Items(tensors)) {
          if (reader.TensorAt(tensor) != nullptr) used_.insert(tensor);
        }
      }
    }
  }

  // Until TensorFlow 2.16 a value has its tensor's number.
  TensorMap Identity(size_t value_count) const {
    TensorMap pairs;
    for (const int tensor : used_) {
      if (static_cast<size_t>(tensor) >= value_count) return {};
      pairs.emplace_back(tensor, tensor);
    }
    return pairs;
  }

  // The number of constants whose addresses are in their values' records.
  size_t Agreement(const TensorMap& pairs, const XnnpackTables& tables) const {
    return std::count_if(pairs.begin(), pairs.end(), [&](const auto& pair) {
      const abi::Tensor& tensor = reader_.Tensors()[pair.first];
      return tensor.allocation_type == abi::kConstant && tensor.data != nullptr &&
             Holds(tables.values[pair.second], reinterpret_cast<uintptr_t>(tensor.data));
    });
  }

  // Fills in the rest of the tables, or says why not.
  Unread Adopt(const TensorMap& pairs, XnnpackTables& tables) const {
    tables.tensor_of.clear();
    for (const auto& [tensor, value] : pairs) {
      if (!used_.contains(tensor)) continue;
      // An fp16 constant and the output of its DEQUANTIZE can be one value.
      const auto [entry, is_new] = tables.tensor_of.insert({value, tensor});
      if (!is_new && !made_.contains(entry->second)) entry->second = tensor;
    }
    DenseSet<uint32_t> outputs;
    for (const auto& [tensor, value] : pairs) {
      if (used_.contains(tensor) && outputs_.contains(tensor)) {
        tables.tensor_of[value] = tensor;
        outputs.insert(value);
      }
    }
    if (tables.tensor_of.empty() || (outputs.empty() && !outputs_.empty()))
      return Unread::kNoTensorMap;
    tables.written_by.assign(tables.ops.count, {});
    tables.read_by.clear();
    if (!tables.plan.empty()) {
      ReadStepsFromPlan(outputs, tables);
    } else if (!ReadStepsFromOps(outputs, tables)) {
      return Unread::kNoSteps;
    }
    return WritesOnlyOutputs(tables) ? Unread::kNone : Unread::kNoTensorMap;
  }

 private:
  static void ReadStepsFromPlan(const DenseSet<uint32_t>& outputs, XnnpackTables& tables) {
    for (uint32_t value = 0; value < tables.values.count; ++value) {
      const Usage& usage = tables.plan[value];
      // A value that is outside the workspace and that no op writes has the steps 0 to 0 too.
      if (usage.bytes == 0 && usage.reused_value == Usage::kNone && !outputs.contains(value))
        continue;
      tables.written_by[usage.first_step].push_back(value);
      if (tables.TensorOf(value) < 0) tables.read_by[value] = tables.LastStepOf(usage);
    }
  }

  // A signature that was never prepared has no plan. An op's record has a count and then the values
  // that it writes, at the last place where each is written once; those it reads come just before.
  static bool ReadStepsFromOps(const DenseSet<uint32_t>& outputs, XnnpackTables& tables) {
    constexpr size_t kMostOutputs = 4;
    constexpr size_t kMostInputs = 5;
    const size_t length = tables.ops.RecordBytes() / sizeof(uint32_t);
    for (size_t at = length - std::min(length, kMostOutputs + 1); at > kMostInputs; --at) {
      DenseSet<uint32_t> written;
      bool fits = true;
      for (size_t op = 0; op < tables.ops.count && fits; ++op) {
        tables.written_by[op].clear();
        fits = tables.ops.Field(op, at) <= kMostOutputs;
        for (size_t index = 0; fits && index < tables.ops.Field(op, at); ++index) {
          const uint32_t value = tables.ops.Field(op, at + 1 + index);
          if (value == Usage::kNone) continue;
          fits = value < tables.values.count && written.insert(value).second;
          tables.written_by[op].push_back(value);
        }
      }
      if (!fits || written.empty() ||
          !std::all_of(outputs.begin(), outputs.end(),
                       [&](uint32_t value) { return written.contains(value); })) {
        continue;
      }
      for (size_t op = 0; op < tables.ops.count; ++op) {
        for (size_t index = 1; index <= kMostInputs && !tables.written_by[op].empty(); ++index) {
          const uint32_t value = tables.ops.Field(op, at - index);
          if (value != 0 && written.contains(value) && tables.TensorOf(value) < 0)
            tables.read_by[value] = op;
        }
      }
      tables.output_count_field = at;
      return true;
    }
    return false;
  }

  bool WritesOnlyOutputs(const XnnpackTables& tables) const {
    for (const std::vector<uint32_t>& values : tables.written_by) {
      for (const uint32_t value : values) {
        const int tensor = tables.TensorOf(value);
        if (tensor >= 0 && !made_.contains(tensor)) return false;
      }
    }
    return true;
  }

  const SubgraphReader& reader_;
  DenseSet<int> outputs_;
  DenseSet<int> used_;
  DenseSet<int> made_;
};

}  // namespace

// The five words follow one or two 32-bit fields.
bool FindXnnpackRuntime(const BlockLog& blocks, const LoggedBlock& kernel, XnnpackTables& tables) {
  constexpr size_t kMostWordsBefore = sizeof(void*) == 8 ? 1 : 2;
  int found = 0;
  for (const uintptr_t word : kernel.Words()) {
    const LoggedBlock* runtime = blocks.Find(word);
    if (runtime == nullptr) continue;
    const std::span<const uintptr_t> words = runtime->Words();
    for (size_t at = 1; at <= kMostWordsBefore && at + 5 <= words.size(); ++at) {
      const auto ops = ArrayAt(blocks, words[at], words[at + 1]);
      const auto values = ArrayAt(blocks, words[at + 2], words[at + 3]);
      if (!ops || !values) continue;
      const auto workspace = KernelCopier().Read<std::array<uintptr_t, 2>>(words[at + 4]);
      if (!workspace) continue;
      const auto [start, bytes] = *workspace;
      tables.workspace = {start, start + bytes};
      tables.ops = *ops;
      tables.values = *values;
      ++found;
    }
  }
  return found == 1;
}

XnnpackTables FindXnnpackTables(const SubgraphReader& reader, const abi::Node& node,
                                Partition& partition) {
  XnnpackTables tables;
  const LoggedBlock* kernel = partition.blocks.Find(reinterpret_cast<uintptr_t>(node.user_data));
  if (kernel == nullptr) return {.unread = Unread::kBlocksUnseen};
  if (!FindXnnpackRuntime(partition.blocks, *kernel, tables)) return {.unread = Unread::kNoRuntime};
  FindPlan(partition, tables);

  const MapJudge judge(reader, node, partition);
  std::vector<std::pair<size_t, TensorMap>> maps;
  for (const uintptr_t word : kernel->Words()) {
    TensorMap pairs = MapAt(partition.blocks, word, reader.Tensors().size(), tables.values.count);
    // The kernel's map of external tensors holds null pointers, which read as pairs of zeros.
    if (pairs.size() > 1 && pairs[0] != pairs[1])
      maps.emplace_back(judge.Agreement(pairs, tables), std::move(pairs));
  }
  TensorMap identity = judge.Identity(tables.values.count);
  maps.emplace_back(judge.Agreement(identity, tables), std::move(identity));
  const auto best = std::max_element(
      maps.begin(), maps.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  tables.unread = judge.Adopt(best->second, tables);
  return tables;
}

}  // namespace tfmon
