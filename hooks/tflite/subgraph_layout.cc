#include "hooks/tflite/subgraph_layout.h"

#include <algorithm>
#include <array>

#include "buffer/os/kernel_copier.h"
#include "hooks/process/monitor.h"

namespace tfmon {
namespace {

using Words = std::span<const uintptr_t>;

constexpr size_t kMaxSubgraphWords = 256;
constexpr size_t kMaxVectorBytes = SubgraphLayout::kMaxVectorBytes;

bool IsVector(const SubgraphLayout& layout, const uintptr_t* words, size_t item_bytes) {
  const uintptr_t begin = words[0];
  if (begin == 0) return words[1] == 0 && words[2] == 0;
  if (begin % 4 != 0 || words[1] > words[2]) return false;
  if (layout.has_counted_vectors) {
    return words[2] < kMaxVectorBytes / item_bytes && IsMapped(reinterpret_cast<void*>(begin));
  }
  return begin <= words[1] && words[2] - begin < kMaxVectorBytes &&
         (words[1] - begin) % item_bytes == 0 && (words[2] - begin) % item_bytes == 0 &&
         IsMapped(reinterpret_cast<void*>(begin));
}

bool IsVectorOfIndices(const SubgraphLayout& layout, const uintptr_t* words, size_t limit) {
  if (!IsVector(layout, words, sizeof(int))) return false;
  const size_t count = layout.ItemCount(words, sizeof(int));
  KernelCopier copier;
  const std::span<const int> indices = copier.ViewItems<int>(words[0], count);
  return indices.size() == count && std::all_of(indices.begin(), indices.end(), [&](int index) {
           return index >= -1 && index < static_cast<int>(limit);
         });
}

bool HasItsArrays(uintptr_t address) {
  const std::optional<abi::Node> node = KernelCopier().Read<abi::Node>(address);
  return node && node->user_data == nullptr && node->builtin_data == nullptr &&
         node->custom_data == nullptr && IsMapped(node->inputs) && IsMapped(node->outputs);
}

// The size of a (node, registration) pair if this is the vector of them, otherwise 0.
size_t NodeBytesAt(const BlockMap& blocks, const SubgraphLayout& layout, const uintptr_t* words,
                   NodesSeen seen) {
  auto [first_node, known_bytes, latest_block] = seen;
  if (words[0] == 0 || layout.ItemCount(words, 1) == 0) return 0;
  if (first_node != nullptr && words[0] != reinterpret_cast<uintptr_t>(first_node)) return 0;
  if (known_bytes == 0 && layout.has_counted_vectors) {
    if (words[2] == 0) return 0;
    known_bytes = blocks.Peek(reinterpret_cast<void*>(words[0])).bytes / words[2];
    if (known_bytes == 0) return 0;
  } else if (known_bytes == 0 && first_node != nullptr) {
    known_bytes = words[1] - words[0];
  }
  for (size_t bytes = 16 * kWord; bytes <= 32 * kWord; bytes += kWord) {
    if ((known_bytes != 0 && bytes != known_bytes) || !IsVector(layout, words, bytes)) continue;
    const uintptr_t last = words[0] + (layout.ItemCount(words, bytes) - 1) * bytes;
    SubgraphLayout tried = layout;
    tried.node_bytes = bytes;
    if (first_node != nullptr || (IsAddingNode(tried, words, latest_block) && HasItsArrays(last))) {
      return bytes;
    }
  }
  return 0;
}

bool HasTensorVector(Words words, const abi::Context& context, uintptr_t second_word) {
  return std::adjacent_find(words.begin(), words.end(), [&](uintptr_t first, uintptr_t second) {
           return first == reinterpret_cast<uintptr_t>(context.tensors) && second == second_word;
         }) != words.end();
}

bool ListsSubgraph(const SubgraphLayout& layout, uintptr_t pointer, const void* subgraph) {
  KernelCopier copier;
  const auto vector = copier.Read<std::array<uintptr_t, 3>>(pointer);
  if (!vector || !IsVector(layout, vector->data(), kWord)) return false;
  const auto listed =
      copier.ViewItems<const void*>((*vector)[0], layout.ItemCount(vector->data(), kWord));
  // Three stray words can span memory that has this address in it, but not only Subgraphs.
  const auto is_subgraph = [&](const void* item) {
    const auto address = reinterpret_cast<uintptr_t>(item);
    return HoldsWord(address + layout.context * kWord + offsetof(abi::Context, impl), address);
  };
  return std::find(listed.begin(), listed.end(), subgraph) != listed.end() &&
         std::all_of(listed.begin(), listed.end(), is_subgraph);
}

Words CopyWordsOf(KernelCopier& copier, const BlockMap& blocks, uintptr_t subgraph) {
  const Block block = blocks.Peek(reinterpret_cast<const void*>(subgraph));
  size_t count = block.bytes != 0 ? block.bytes / kWord : kMaxSubgraphWords;
  for (count = std::min(count, kMaxSubgraphWords); count > 0; count /= 2) {
    const Words words = copier.ViewItems<uintptr_t>(subgraph, count);
    if (!words.empty()) return words;
  }
  return {};
}

}  // namespace

bool IsAddingNode(const SubgraphLayout& layout, const uintptr_t* nodes, const void* latest_block) {
  const std::array<uintptr_t, 2> vector{RacyLoad(nodes), RacyLoad(nodes + 1)};
  const size_t count = layout.ItemCount(vector.data(), layout.node_bytes);
  if (count == 0 || latest_block == nullptr) return false;
  const uintptr_t last = vector[0] + (count - 1) * layout.node_bytes;
  // Where tfmon sees a block only behind a wrapper, the array may come after a header.
  const size_t most_header_bytes = g_monitor.is_malloc_wrapped ? kMostHeaderBytes : 0;
  for (size_t header = 0; header <= most_header_bytes; header += kWord) {
    if (HoldsWord(last + offsetof(abi::Node, intermediates),
                  reinterpret_cast<uintptr_t>(latest_block) + header)) {
      return HoldsWord(last + offsetof(abi::Node, temporaries), 0);
    }
  }
  return false;
}

size_t FindPlan(const SubgraphLayout& layout, const SubgraphReader& reader) {
  const size_t usual = layout.nodes + SubgraphLayout::kPlanAfterNodes;
  for (const size_t word : {usual, usual - 1}) {
    const uintptr_t* vector = &reader.Words()[word];
    if (layout.ItemCount(vector, sizeof(int)) != 0 &&
        IsVectorOfIndices(layout, vector, reader.NodeCount())) {
      return word;
    }
  }
  return 0;
}

std::variant<SubgraphLayout, Limitation> FindSubgraphLayout(const BlockMap& blocks,
                                                            const abi::Context* address,
                                                            NodesSeen seen) {
  KernelCopier copier;
  const abi::Context context = copier.Read(address).value_or(abi::Context{});
  const auto subgraph = reinterpret_cast<uintptr_t>(context.impl);
  const Words words = CopyWordsOf(copier, blocks, subgraph);
  const size_t context_word = (reinterpret_cast<uintptr_t>(address) - subgraph) / kWord;
  if (context_word >= words.size()) return Limitation::kContextNotFound;

  const uintptr_t tensors_end =
      reinterpret_cast<uintptr_t>(context.tensors) + context.tensor_count * sizeof(abi::Tensor);
  SubgraphLayout layout{.word_count = words.size(),
                        .context = context_word,
                        .has_counted_vectors = !HasTensorVector(words, context, tensors_end)};
  if (layout.has_counted_vectors && !HasTensorVector(words, context, context.tensor_count))
    return Limitation::kTensorsNotFound;
  for (layout.nodes = context_word + sizeof context / kWord;; ++layout.nodes) {
    if (layout.FirstAfterPlan() > words.size()) return Limitation::kNodesNotFound;
    layout.node_bytes = NodeBytesAt(blocks, layout, &words[layout.nodes], seen);
    if (layout.node_bytes != 0) break;
  }

  const uintptr_t* nodes = &words[layout.nodes];
  if (!IsVectorOfIndices(layout, nodes + SubgraphLayout::kInputsAfterNodes, context.tensor_count) ||
      !IsVectorOfIndices(layout, nodes + SubgraphLayout::kOutputsAfterNodes,
                         context.tensor_count)) {
    return Limitation::kInputsNotFound;
  }
  // The nodes have shown that this thread is in a call on the Subgraph.
  const SubgraphReader reader(*address, layout);
  // A node joins the plan after its init.
  layout.plan = FindPlan(layout, reader);
  const uintptr_t* plan = nodes + SubgraphLayout::kPlanAfterNodes;
  if (seen.first == nullptr && reader.NodeCount() == 1 ? (plan[0] | plan[1] | plan[2]) != 0
                                                       : layout.plan == 0) {
    return Limitation::kPlanNotFound;
  }

  for (layout.siblings = layout.FirstAfterPlan();; ++layout.siblings) {
    if (layout.siblings == words.size()) return Limitation::kSubgraphsNotFound;
    if (ListsSubgraph(layout, words[layout.siblings], context.impl)) break;
  }
  // A short libstdc++ string points at its own third word.
  for (size_t word = layout.siblings; word + 2 < words.size() && layout.name == 0; ++word) {
    if (words[word] == subgraph + (word + 2) * kWord && words[word + 1] < 16) {
      layout.name = word;
    }
  }
  return layout;
}

// Each word is tried as the vector of nodes, with each size that a node may have. A wrong size
// leads to words that are not lists of tensors.
std::variant<SubgraphLayout, Limitation> FindLayoutOfBuiltSubgraph(const BlockMap& blocks,
                                                                   const abi::Context* address) {
  constexpr size_t kTriedNodes = 4;
  KernelCopier copier;
  const abi::Context context = copier.Read(address).value_or(abi::Context{});
  const auto subgraph = reinterpret_cast<uintptr_t>(context.impl);
  const Words words = CopyWordsOf(copier, blocks, subgraph);
  const SubgraphLayout vectors{.has_counted_vectors =
                                   HasTensorVector(words, context, context.tensor_count)};
  const std::span<const abi::Tensor> tensors = TensorsOf(context);
  const uintptr_t tensors_end = reinterpret_cast<uintptr_t>(tensors.data()) + tensors.size_bytes();
  if (!vectors.has_counted_vectors && !HasTensorVector(words, context, tensors_end))
    return Limitation::kTensorsNotFound;
  const auto is_node = [&](uintptr_t place) {
    KernelCopier lists;
    const abi::Node node = lists.Read<abi::Node>(place).value_or(abi::Node{});
    return std::ranges::all_of(std::array{node.inputs, node.outputs, node.temporaries},
                               [&](const abi::IntArray* list) {
                                 const std::optional<abi::IntArray> head = lists.Read(list);
                                 return head && head->size >= 0 &&
                                        static_cast<size_t>(head->size) <= 4 * context.tensor_count;
                               });
  };
  std::variant<SubgraphLayout, Limitation> found = Limitation::kNodesNotFound;
  for (size_t word = (reinterpret_cast<uintptr_t>(address + 1) - subgraph) / kWord;
       word + 3 <= words.size(); ++word) {
    if (words[word] == 0 || words[word + 1] == 0 || !is_node(words[word])) continue;
    // With one node in a counted vector any size serves, except that of the oldest releases.
    for (size_t bytes = 32 * kWord; bytes >= 16 * kWord; bytes -= kWord) {
      bool fits = IsVector(vectors, &words[word], bytes);
      const size_t count = fits ? vectors.ItemCount(&words[word], bytes) : 0;
      for (size_t node = 1; node < std::min(count, kTriedNodes); ++node)
        fits = fits && is_node(words[word] + node * bytes);
      if (count == 0 || !fits || !is_node(words[word] + (count - 1) * bytes)) continue;
      found = FindSubgraphLayout(blocks, address,
                                 {reinterpret_cast<const abi::Node*>(words[word]), bytes});
      if (std::holds_alternative<SubgraphLayout>(found)) return found;
    }
  }
  return found;
}

}  // namespace tfmon
