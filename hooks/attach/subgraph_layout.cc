#include "hooks/attach/subgraph_layout.h"

#include <algorithm>

#include "hooks/core/monitor.h"

namespace tfmon {
namespace {

using Words = std::span<const uintptr_t>;

constexpr size_t kWord = sizeof(void*);
constexpr size_t kMaxSubgraphWords = 256;
constexpr size_t kMaxVectorBytes = size_t{1} << 30;

bool IsVector(const uintptr_t* words, size_t item_bytes) {
  const uintptr_t begin = words[0];
  if (begin == 0) return words[1] == 0 && words[2] == 0;
  return begin % 4 == 0 && begin <= words[1] && words[1] <= words[2] &&
         words[2] - begin < kMaxVectorBytes && (words[1] - begin) % item_bytes == 0 &&
         (words[2] - begin) % item_bytes == 0 && IsReadable(reinterpret_cast<void*>(begin), 1);
}

bool IsVectorOfIndices(const uintptr_t* words, size_t limit) {
  if (!IsVector(words, sizeof(int))) return false;
  const auto indices = SubgraphView::Vector<int>(words);
  return indices.empty() || (IsReadable(indices.data(), indices.size_bytes()) &&
                             std::all_of(indices.begin(), indices.end(), [&](int index) {
                               return index >= -1 && index < static_cast<int>(limit);
                             }));
}

// During its init a node has its four arrays and nothing else, and its registration is still zero.
bool IsNodeInInit(uintptr_t address, size_t bytes) {
  const auto* node = reinterpret_cast<const abi::Node*>(address);
  if (!IsReadable(node, bytes) || node->user_data != nullptr || node->builtin_data != nullptr ||
      node->custom_data != nullptr) {
    return false;
  }
  for (const auto* array : {node->inputs, node->outputs, node->intermediates, node->temporaries}) {
    if (!IsReadable(array, sizeof *array)) return false;
  }
  return node->temporaries->size == 0;
}

// The size of a (node, registration) pair if these words are the vector of them, otherwise 0.
size_t NodeBytesAt(const uintptr_t* words, const abi::Node* first_node, size_t known_bytes) {
  if (words[0] == 0 || words[1] <= words[0]) return 0;
  if (first_node != nullptr) {
    if (words[0] != reinterpret_cast<uintptr_t>(first_node)) return 0;
    const size_t bytes = known_bytes != 0 ? known_bytes : words[1] - words[0];
    return IsVector(words, bytes) ? bytes : 0;
  }
  for (size_t bytes = 16 * kWord; bytes <= 32 * kWord; bytes += kWord) {
    if (IsVector(words, bytes) && IsNodeInInit(words[1] - bytes, bytes)) return bytes;
  }
  return 0;
}

bool HasTensorVector(Words words, const abi::Context& context) {
  const auto begin = reinterpret_cast<uintptr_t>(context.tensors);
  const uintptr_t end = begin + context.tensor_count * sizeof(abi::Tensor);
  return std::adjacent_find(words.begin(), words.end(), [&](uintptr_t first, uintptr_t second) {
           return first == begin && second == end;
         }) != words.end();
}

bool ListsSubgraph(uintptr_t pointer, const void* subgraph) {
  const auto* words = reinterpret_cast<const uintptr_t*>(pointer);
  if (pointer % kWord != 0 || !IsReadable(words, 3 * kWord) || !IsVector(words, kWord))
    return false;
  const auto listed = SubgraphView::Vector<const void*>(words);
  return listed.size() < (1 << 20) && IsReadable(listed.data(), listed.size_bytes()) &&
         std::find(listed.begin(), listed.end(), subgraph) != listed.end();
}

Words WordsOf(const abi::Context& context) {
  const Block block = g_recorder.blocks.Peek(context.impl);
  size_t count = block.account != 0 ? block.bytes / kWord : kMaxSubgraphWords;
  count = std::min(count, kMaxSubgraphWords);
  while (count > 0 && !IsReadable(context.impl, count * kWord)) count /= 2;
  return {static_cast<const uintptr_t*>(context.impl), count};
}

}  // namespace

std::optional<SubgraphLayout> FindSubgraphLayout(const abi::Context& context,
                                                 const abi::Node* first_node, size_t node_bytes) {
  const Words words = WordsOf(context);
  const size_t context_word = reinterpret_cast<const uintptr_t*>(&context) - words.data();
  if (context_word >= words.size() || !HasTensorVector(words, context)) return std::nullopt;

  SubgraphLayout layout{.word_count = words.size()};
  for (layout.nodes = context_word + sizeof context / kWord;; ++layout.nodes) {
    if (layout.nodes + SubgraphView::kPlan + 3 > words.size()) return std::nullopt;
    layout.node_bytes = NodeBytesAt(&words[layout.nodes], first_node, node_bytes);
    if (layout.node_bytes != 0) break;
  }
  layout.node_bytes_inverse = (uint64_t{1} << 32) / layout.node_bytes + 1;

  const uintptr_t* nodes = &words[layout.nodes];
  const SubgraphView view(context, layout);
  if (!IsVectorOfIndices(nodes + SubgraphView::kInputs, context.tensor_count) ||
      !IsVectorOfIndices(nodes + SubgraphView::kInputs + 3, context.tensor_count) ||
      !IsVectorOfIndices(nodes + SubgraphView::kPlan, view.NodeCount()) ||
      (first_node == nullptr && view.Plan().size() + 1 != view.NodeCount())) {
    return std::nullopt;
  }

  for (layout.siblings = layout.nodes + SubgraphView::kPlan + 3;; ++layout.siblings) {
    if (layout.siblings == words.size()) return std::nullopt;
    if (ListsSubgraph(words[layout.siblings], context.impl)) break;
  }
  // A short libstdc++ string points at its own third word.
  for (size_t word = layout.siblings; word + 2 < words.size() && layout.name == 0; ++word) {
    if (words[word] == reinterpret_cast<uintptr_t>(&words[word + 2]) && words[word + 1] < 16) {
      layout.name = word;
    }
  }
  return layout;
}

int SubgraphView::Index() const {
  const auto listed = Vector<const uintptr_t*>(InterpreterKey());
  const auto found = std::find(listed.begin(), listed.end(), words_);
  return found != listed.end() ? static_cast<int>(found - listed.begin()) : -1;
}

std::string_view SubgraphView::Name() const {
  if (layout_->name == 0) return {};
  return {reinterpret_cast<const char*>(words_[layout_->name]), words_[layout_->name + 1]};
}

}  // namespace tfmon
