#include "hooks/inspect/arena_planner.h"

#include <algorithm>

#include "buffer/os/kernel_copier.h"
#include "hooks/thread/monitor.h"

namespace tfmon {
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

}  // namespace tfmon
