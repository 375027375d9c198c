#include "hooks/inspect/runtime/xnnpack_plan.h"

#include <algorithm>
#include <cstring>

namespace tfmon::inspect {
namespace {

constexpr size_t kMostValuesOfAnOp = 8;

struct OpValues {
  std::vector<uint32_t> inputs;
  std::vector<uint32_t> outputs;
};

class PlanRecoverer {
 public:
  PlanRecoverer(const abi::Node& node, const XnnpackTables& tables, ValueFields fields)
      : tables_(tables), fields_(fields) {
    const std::span<const int> outputs = abi::Items(node.outputs);
    for (uint32_t value = 0; value < tables.values.count; ++value) {
      if (std::ranges::count(outputs, tables.TensorOf(value)) != 0) outputs_.push_back(value);
      if (!IsPlanned(value)) continue;
      while ((DataOf(value) - tables.workspace.begin) % alignment_ != 0) alignment_ /= 2;
    }
  }

  std::vector<Usage> Recover() const {
    const std::vector<OpValues> ops =
        tables_.output_count_field != 0 ? ReadCountedLists() : ReadBareLists();
    if (ops.empty()) return {};
    std::vector<Usage> plan(tables_.values.count + ops.size(),
                            Usage{0, 0, 0, 0, Usage::kNone, Usage::kNone});
    SetLifetimes(ops, plan);
    for (uint32_t step = 0; step < ops.size(); ++step) {
      for (const uint32_t value : ops[step].outputs) Place(value, ops[step], plan);
      PlaceScratch(step, plan[tables_.values.count + step]);
    }
    return HasCollision(plan) ? std::vector<Usage>() : plan;
  }

 private:
  uintptr_t DataOf(uint32_t value) const { return tables_.values[value][fields_.data]; }
  bool IsPlanned(uint32_t value) const { return tables_.workspace.Contains(DataOf(value)); }
  size_t Rounded(size_t bytes) const { return (bytes + alignment_ - 1) & -alignment_; }
  size_t FieldCount() const { return tables_.ops.RecordBytes() / sizeof(uint32_t); }

  // Appends the valid values among an op's fields.
  void Append(size_t op, size_t first, size_t count, std::vector<uint32_t>& values) const {
    for (size_t at = first; at < first + count; ++at) {
      const uint32_t value = tables_.ops.Field(op, at);
      if (value < tables_.values.count) values.push_back(value);
    }
  }

  // Each value in the workspace that is read must have been written by an earlier op, and most of
  // those that are written must be read.
  bool IsDataFlow(const std::vector<OpValues>& ops) const {
    DenseSet<uint32_t> written;
    DenseSet<uint32_t> read;
    size_t planned = 0;
    for (const OpValues& op : ops) {
      for (const uint32_t value : op.inputs) {
        if (IsPlanned(value) && !written.contains(value)) return false;
        if (IsPlanned(value)) read.insert(value);
      }
      for (const uint32_t value : op.outputs) {
        if (!written.insert(value).second) return false;
        planned += IsPlanned(value) ? 1 : 0;
      }
    }
    return !written.empty() && 2 * read.size() >= planned &&
           std::ranges::all_of(outputs_, [&](uint32_t value) { return written.contains(value); });
  }

  // The inputs have a count of their own, and room for a number of them that differs by release.
  std::vector<OpValues> ReadCountedLists() const {
    const size_t at = tables_.output_count_field;
    for (size_t room = std::min(kMostValuesOfAnOp, at - 1); room > 0; --room) {
      std::vector<OpValues> ops(tables_.ops.count);
      bool fits = true;
      for (size_t op = 0; op < ops.size() && fits; ++op) {
        const uint32_t count = tables_.ops.Field(op, at - room - 1);
        ops[op].outputs = tables_.written_by[op];
        fits = count <= room && (count != 0 || ops[op].outputs.empty());
        if (fits) Append(op, at - room, count, ops[op].inputs);
      }
      if (fits && IsDataFlow(ops)) return ops;
    }
    return {};
  }

  // Until TensorFlow 2.14 the two lists have no counts. Each has four places, of which the unused
  // ones hold 0, as does the whole record of an op that was fused into another.
  std::vector<OpValues> ReadBareLists() const {
    constexpr size_t kRoom = 4;
    for (size_t at = FieldCount() - std::min(FieldCount(), kRoom); at >= kRoom; --at) {
      std::vector<OpValues> ops(tables_.ops.count);
      for (size_t op = 0; op < ops.size(); ++op) {
        Append(op, at - kRoom, kRoom, ops[op].inputs);
        Append(op, at, kRoom, ops[op].outputs);
        std::erase(ops[op].inputs, 0);
        std::erase(ops[op].outputs, 0);
        if (ops[op].outputs.empty() && !ops[op].inputs.empty() &&
            std::ranges::count(outputs_, 0) + (IsPlanned(0) ? 1 : 0) != 0)
          ops[op].outputs.push_back(0);
      }
      if (IsDataFlow(ops)) return ops;
    }
    return {};
  }

  static void SetLifetimes(const std::vector<OpValues>& ops, std::vector<Usage>& plan) {
    DenseSet<uint32_t> seen;
    for (uint32_t step = 0; step < ops.size(); ++step) {
      for (const auto* values : {&ops[step].inputs, &ops[step].outputs}) {
        for (const uint32_t value : *values) {
          if (seen.insert(value).second) plan[value].first_step = step;
          plan[value].last_step = step;
        }
      }
    }
  }

  void Place(uint32_t value, const OpValues& op, std::vector<Usage>& plan) const {
    if (!IsPlanned(value)) return;
    Usage& usage = plan[value];
    const uintptr_t data = DataOf(value);
    usage.offset = data - tables_.workspace.begin;
    // An op that works in place makes its input's place last longer.
    for (uint32_t input : op.inputs) {
      if (DataOf(input) != data) continue;
      if (plan[input].reused_value != Usage::kNone) input = plan[input].reused_value;
      usage.reused_value = input;
      plan[input].last_step = std::max(plan[input].last_step, usage.last_step);
      return;
    }
    usage.bytes = Rounded(tables_.values[value][fields_.bytes]);
    // A value that is quantised as it runs has its scales after it.
    for (const uintptr_t word : tables_.values[value]) {
      if (word > data && tables_.workspace.Contains(word))
        usage.bytes = std::max(usage.bytes, word - data + alignment_);
    }
    usage.bytes = std::min(usage.bytes, tables_.workspace.end - data);
  }

  // An op's record has the address of its scratch, and then the size.
  void PlaceScratch(uint32_t step, Usage& usage) const {
    const std::span<const uintptr_t> record = tables_.ops[step];
    for (size_t word = 0; word + 1 < record.size(); ++word) {
      const uintptr_t data = record[word];
      if (!tables_.workspace.Contains(data) || record[word + 1] > tables_.workspace.end - data)
        continue;
      usage = {step,
               step,
               std::min(Rounded(record[word + 1]), tables_.workspace.end - data),
               data - tables_.workspace.begin,
               Usage::kNone,
               step};
    }
  }

  // Whether two places that are in use together share a byte.
  static bool HasCollision(std::vector<Usage> plan) {
    std::erase_if(plan, [](const Usage& usage) { return usage.bytes == 0; });
    std::ranges::sort(plan, {}, &Usage::first_step);
    std::vector<Usage> alive;
    for (const Usage& usage : plan) {
      std::erase_if(alive, [&](const Usage& other) { return other.last_step < usage.first_step; });
      if (std::ranges::any_of(alive, [&](const Usage& other) {
            return other.offset < usage.offset + usage.bytes &&
                   usage.offset < other.offset + other.bytes;
          }))
        return true;
      alive.push_back(usage);
    }
    return false;
  }

  const XnnpackTables& tables_;
  ValueFields fields_;
  std::vector<uint32_t> outputs_;  // The partition's.
  size_t alignment_ = 64;          // The planner rounds sizes to this, so the offsets show it.
};

std::optional<size_t> MostVotedField(const std::vector<size_t>& votes) {
  const auto best = std::ranges::max_element(votes);
  return best != votes.end() && *best != 0 ? std::optional<size_t>(best - votes.begin())
                                           : std::nullopt;
}

}  // namespace

std::optional<ValueFields> FindValueFields(const SubgraphReader& reader,
                                           const XnnpackTables& tables) {
  const size_t words = tables.values.RecordBytes() / kWord;
  std::vector<size_t> data_votes(words);
  std::vector<size_t> size_votes(words);
  for (uint32_t value = 0; value < tables.values.count; ++value) {
    const abi::Tensor* tensor = reader.TensorAt(tables.TensorOf(value));
    for (size_t field = 0; field < words; ++field) {
      const uintptr_t word = tables.values[value][field];
      const bool is_tensors = tensor != nullptr && word != 0;
      if (tables.workspace.Contains(word) ||
          (is_tensors && word == reinterpret_cast<uintptr_t>(tensor->data)))
        ++data_votes[field];
      if (is_tensors && word == tensor->bytes) ++size_votes[field];
    }
  }
  const std::optional<size_t> data = MostVotedField(data_votes);
  const std::optional<size_t> bytes = MostVotedField(size_votes);
  return data && bytes ? std::optional(ValueFields{*data, *bytes}) : std::nullopt;
}

std::vector<Usage> RecoverPlan(const abi::Node& node, const XnnpackTables& tables,
                               ValueFields fields) {
  return PlanRecoverer(node, tables, fields).Recover();
}

}  // namespace tfmon::inspect
