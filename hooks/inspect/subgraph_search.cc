#include "hooks/inspect/subgraph_search.h"

namespace tfmon {
namespace {

// The context is at word 5 in the releases tried, after the vector of tensors.
constexpr size_t kFirstContextWord = 4;
constexpr size_t kLastContextWord = 8;
constexpr size_t kLeastSubgraphBytes = 48 * kWord;
constexpr size_t kMostSubgraphBytes = 256 * kWord;
constexpr uintptr_t kLowestHeapAddress = 64 << 10;

bool HasSizeOfSubgraph(uintptr_t address) {
  const size_t bytes = g_recorder.blocks.GuessSmallBytes(address);
  return bytes >= kLeastSubgraphBytes && bytes <= kMostSubgraphBytes;
}

bool HoldsBlock(AddressRange words, const void* block) {
  for (size_t header = 0; header <= (MayHideBlocks() ? kMostHeaderBytes : 0); header += kWord) {
    for (uintptr_t word = words.begin; word < words.end; word += kWord) {
      if (HoldsWord(word, reinterpret_cast<uintptr_t>(block) + header)) return true;
    }
  }
  return false;
}

}  // namespace

const abi::Context* ContextOf(uintptr_t subgraph) {
  if (subgraph % kWord != 0 || subgraph < kLowestHeapAddress) return nullptr;
  for (size_t word = kFirstContextWord; word <= kLastContextWord; ++word) {
    const uintptr_t context = subgraph + word * kWord;
    if (HoldsWord(context + offsetof(abi::Context, impl), subgraph))
      return ReadItem(reinterpret_cast<const abi::Context*>(context));
  }
  return nullptr;
}

const abi::Context* ContextInConstruction(CallerWords words, const void* tensor_reserve,
                                          bool may_be_uncounted) {
  for (const uintptr_t& word : words) {
    const uintptr_t subgraph = GlanceAt(&word);
    if (!may_be_uncounted && !HasSizeOfSubgraph(subgraph)) continue;
    const abi::Context* context = ContextOf(subgraph);
    const auto start = reinterpret_cast<uintptr_t>(context);
    if (context != nullptr && HoldsWord(start + offsetof(abi::Context, tensor_count), 0) &&
        HoldsBlock({subgraph, start}, tensor_reserve)) {
      return context;
    }
  }
  return nullptr;
}

}  // namespace tfmon
