#include "hooks/model/arena_plan.h"

#include <algorithm>

#include "buffer/os/kernel_copier.h"
#include "hooks/process/monitor.h"

namespace tfmon {
namespace {

class Lifetimes {
 public:
  Lifetimes(const Graph& graph, ArenaBlock arena, abi::AllocationType type)
      : reader_(graph.reader), arena_(arena), type_(type) {
    const std::span<const int> steps = reader_.Plan();
    plan_.block_bytes = arena.bytes;
    if (steps.empty() || !HasRoomFor(reader_.Tensors().size() * 4 * sizeof(Placement))) return;
    plan_.steps = {steps.begin(), steps.end()};
    places_.resize(reader_.Tensors().size(), kNowhere);
    const int last_step = static_cast<int>(steps.size()) - 1;
    for (const int input : reader_.Inputs()) Add(input, -1, 0);
    for (int step = 0; step <= last_step; ++step) {
      const abi::Node& node = reader_.NodeAt(steps[step]);
      for (const int input : abi::Items(node.inputs)) {
        Add(input, -1, 0);
        KeepUntil(input, step);
      }
      for (const int output : abi::Items(node.outputs)) {
        if (!TakeOverAnInput(output, node, step)) Add(output, steps[step], step);
      }
      for (const int scratch : abi::Items(node.temporaries)) Add(scratch, steps[step], step, true);
    }
    // The runtime keeps these to the end.
    for (const auto kept : {reader_.Inputs(), reader_.Outputs()}) {
      for (const int tensor : kept) KeepUntil(tensor, last_step);
    }
  }

  // Those that have a place, though no step uses them: a delegate has taken their nodes.
  void AddUnused() {
    for (int index = 0; index < std::ssize(places_); ++index) {
      const abi::Tensor* tensor = InArena(index);
      if (tensor != nullptr && OffsetOf(*tensor) != kUnknown) Add(index, -1, 0);
    }
  }

  BlockPlan& plan() { return plan_; }

 private:
  static constexpr size_t kNowhere = SIZE_MAX;

  const abi::Tensor* InArena(int index) const {
    const abi::Tensor* tensor = reader_.TensorAt(index);
    return tensor != nullptr && tensor->allocation_type == type_ && tensor->bytes != 0 ? tensor
                                                                                       : nullptr;
  }

  int64_t OffsetOf(const abi::Tensor& tensor) const {
    const uint64_t offset = reinterpret_cast<uintptr_t>(tensor.data) - arena_.address;
    const auto room = static_cast<uint64_t>(arena_.bytes);
    return offset < room && tensor.bytes <= room - offset ? static_cast<int64_t>(offset) : kUnknown;
  }

  void Add(int index, int node, int step, bool is_scratch = false) {
    const abi::Tensor* tensor = InArena(index);
    if (tensor == nullptr || places_[index] != kNowhere) return;
    places_[index] = latest_.size();
    latest_.push_back(plan_.placements.size());
    plan_.placements.push_back({index, node, is_scratch, step, step, OffsetOf(*tensor),
                                static_cast<int64_t>(tensor->bytes)});
  }

  void KeepUntil(int index, int step) {
    if (InArena(index) == nullptr || places_[index] == kNowhere) return;
    int& last_step = plan_.placements[latest_[places_[index]]].last_step;
    last_step = std::max(last_step, step);
  }

  // An op that works in place, such as RESHAPE, makes its input live on under another name.
  bool TakeOverAnInput(int output, const abi::Node& node, int step) {
    const abi::Tensor* produced = InArena(output);
    if (produced == nullptr || produced->data == nullptr) return false;
    const std::span<const int> inputs = abi::Items(node.inputs);
    const auto shared = std::find_if(inputs.begin(), inputs.end(), [&](int input) {
      return InArena(input) != nullptr && InArena(input)->data == produced->data;
    });
    if (shared == inputs.end()) return false;
    size_t& latest = latest_[places_[output] = places_[*shared]];
    latest = plan_.HandOver(latest, output, plan_.steps[step], step);
    return true;
  }

  const SubgraphReader& reader_;
  ArenaBlock arena_;
  abi::AllocationType type_;
  BlockPlan plan_;
  std::vector<size_t> places_;  // By tensor. Those that share a place have one number.
  std::vector<size_t> latest_;  // The placement that holds each place by now.
};

// The planner reuses a dead tensor's place whenever it can. So if it has put no two tensors on the
// same bytes, though some are dead before others are made, it was told to preserve them all.
bool IsPreserved(std::vector<Placement> placements) {
  const auto has_no_place = [](const Placement& placed) { return placed.offset == kUnknown; };
  if (std::all_of(placements.begin(), placements.end(), has_no_place)) return false;
  std::erase_if(placements, has_no_place);
  std::sort(placements.begin(), placements.end(),
            [](const Placement& a, const Placement& b) { return a.offset < b.offset; });
  int64_t end = 0;
  int earliest_death = INT32_MAX;
  int latest_birth = 0;
  for (const Placement& placed : placements) {
    if (placed.offset < end) return false;
    end = placed.offset + placed.bytes;
    earliest_death = std::min(earliest_death, placed.last_step);
    latest_birth = std::max(latest_birth, placed.first_step);
  }
  return earliest_death < latest_birth;
}

void KeepToTheEnd(BlockPlan& plan) {
  for (Placement& placed : plan.placements)
    placed.last_step = static_cast<int>(plan.steps.size()) - 1;
}

}  // namespace

BlockPlan ReadArenaPlan(const Graph& graph) {
  Lifetimes lifetimes(graph, graph.head, abi::kInArena);
  if (!IsPreserved(lifetimes.plan().placements)) return std::move(lifetimes.plan());
  const size_t used = lifetimes.plan().placements.size();
  lifetimes.AddUnused();
  BlockPlan plan = std::move(lifetimes.plan());
  // They overlap if their addresses are left from an earlier plan.
  if (!IsPreserved(plan.placements)) plan.placements.resize(used);
  plan.is_preserved = true;
  KeepToTheEnd(plan);
  return plan;
}

BlockPlan ReadPersistentPlan(const Graph& graph) {
  Lifetimes lifetimes(graph, graph.tail, abi::kInPersistentArena);
  lifetimes.AddUnused();
  BlockPlan plan = std::move(lifetimes.plan());
  for (Placement& placed : plan.placements) placed.first_step = 0;
  KeepToTheEnd(plan);
  return plan;
}

namespace {

// The planner's two arenas lie within its first words.
constexpr size_t kPlannerWords = 44;
constexpr size_t kLeastPlannerWords = 28;

// Gives a planner's first words, or none. The simple planner is smaller than any that has arenas.
// Only the Subgraph's own planner is sure to stay alive, and only the block map knows its size.
std::span<const uintptr_t> PlannerAt(KernelCopier& copier, uintptr_t address, bool is_own) {
  const auto* words = reinterpret_cast<const uintptr_t*>(address);
  if (words == nullptr) return {};
  const Block block = g_recorder.blocks.Peek(words);
  if (block.account == 0) return copier.ViewItems<uintptr_t>(address, kPlannerWords);
  const size_t count = std::min<uint64_t>(kPlannerWords, block.bytes / kWord);
  if (count < kLeastPlannerWords) return {};
  return is_own ? std::span(words, count) : copier.ViewItems<uintptr_t>(address, count);
}

// A planner's first member, after its table, is the context.
std::span<const uintptr_t> PlannerOf(KernelCopier& copier, const Graph& graph) {
  const std::span<const uintptr_t> words = graph.reader.Words();
  const SubgraphLayout& layout = graph.runtime->layout;
  if (const size_t known = Load(graph.runtime->planner_word); known != 0)
    return PlannerAt(copier, words[known], true);
  for (size_t word = layout.FirstAfterPlan(); word < layout.siblings; ++word) {
    const std::span<const uintptr_t> planner = PlannerAt(copier, words[word], false);
    if (!planner.empty() && planner[1] == reinterpret_cast<uintptr_t>(graph.context) &&
        graph.runtime->code.Contains(planner[0])) {
      Store(graph.runtime->planner_word, word);
      return planner;
    }
  }
  return {};
}

}  // namespace

// In every release an arena keeps its block's address, its size (the block's, less padding) and its
// alignment within a few words of each other. The non-persistent arena comes first.
std::optional<AccountKind> ArenaKindOf(const Graph& graph, uintptr_t address, uint64_t bytes) {
  KernelCopier copier;
  const std::span<const uintptr_t> words = PlannerOf(copier, graph);
  const bool has_counted_vectors = graph.runtime->layout.has_counted_vectors;
  if (words.empty()) return std::nullopt;
  const uintptr_t* planner = words.data();
  const uintptr_t* end = planner + words.size();
  const uintptr_t* place = std::find(planner + 4, end - 3, address);
  if (place == end - 3) return std::nullopt;
  const auto is_size = [&](uintptr_t size) {
    return size != 0 && bytes - size < 3 * kArenaAlignment;
  };
  if (!is_size(place[1]) && !is_size(place[2])) return std::nullopt;
  if (std::find(place - 2, place + 4, kArenaAlignment) == place + 4) return std::nullopt;
  // Where vectors hold counts, these could pass for a size and an alignment. Such a build is
  // recent: its arenas come after four vectors, and keep an aligned block's address twice.
  if (has_counted_vectors && place[1] != address) return std::nullopt;
  const uintptr_t* arenas = std::min(place - 2, planner + (has_counted_vectors ? 3 + 4 * 3 : 0));
  const bool is_first = std::find(arenas, place - 2, kArenaAlignment) == place - 2;
  return is_first ? AccountKind::kArenaHead : AccountKind::kArenaTail;
}

std::map<AccountKind, ArenaBlock> FindArenas(const Graph& graph) {
  KernelCopier copier;
  const std::span<const uintptr_t> words = PlannerOf(copier, graph);
  std::map<AccountKind, ArenaBlock> arenas;
  for (size_t word = 0; word + 2 < words.size(); ++word) {
    const uintptr_t address = words[word];
    // The size follows the address, or else the aligned address does, and then the size.
    const uintptr_t padding = words[word + 1] - address;
    const uintptr_t bytes = words[word + (padding < kArenaAlignment ? 2 : 1)];
    if (bytes == 0 || bytes > INTPTR_MAX || !IsMapped(reinterpret_cast<const void*>(address)) ||
        !IsMapped(reinterpret_cast<const void*>(address + bytes - 1)))
      continue;
    const ArenaBlock block{address,
                           static_cast<int64_t>(bytes + (padding < kArenaAlignment ? padding : 0))};
    if (const std::optional<AccountKind> kind = ArenaKindOf(graph, address, bytes))
      arenas.emplace(*kind, block);
  }
  return arenas;
}

}  // namespace tfmon
