#include "hooks/tflite/subgraph_search.h"

#include <algorithm>

namespace tfmon {
namespace {

// The context is at word 5 in the releases tried, after the vector of tensors.
constexpr size_t kUsualTensorsWord = 2;
constexpr uintptr_t kLowestHeapAddress = 64 << 10;

bool HasSizeOfSubgraph(uintptr_t address) {
  const size_t bytes = g_recorder.blocks.GuessSmallBytes(address);
  return bytes >= kLeastSubgraphBytes && bytes <= kMostSubgraphBytes;
}

bool HoldsBlock(std::span<const uintptr_t> words, const void* block) {
  const size_t most_header_bytes = MayHideBlocks() ? kMostHeaderBytes : 0;
  return std::any_of(words.begin(), words.end(), [&](uintptr_t word) {
    return word - reinterpret_cast<uintptr_t>(block) <= most_header_bytes;
  });
}

// A live block that holds what this thread has only just allocated is the thread's own to read.
// That takes two comparisons by the kernel, where a copy takes five system calls.
std::optional<SubgraphCandidate> OwnerOfReserve(CallerWords words, const void* tensor_reserve) {
  for (const uintptr_t& word : words) {
    const uintptr_t subgraph = RacyLoad(&word);
    if (subgraph < kLowestHeapAddress || subgraph % (2 * kWord) != 0 ||
        !HasSizeOfSubgraph(subgraph) ||
        !HoldsWord(subgraph + kUsualTensorsWord * kWord,
                   reinterpret_cast<uintptr_t>(tensor_reserve)))
      continue;
    const auto* context =
        reinterpret_cast<const abi::Context*>(subgraph + (kUsualTensorsWord + 3) * kWord);
    if (reinterpret_cast<uintptr_t>(context->impl) == subgraph && context->tensor_count == 0)
      return SubgraphCandidate{context, *context};
  }
  return std::nullopt;
}

}  // namespace

std::optional<SubgraphCandidate> CandidateAt(KernelCopier& copier, uintptr_t subgraph) {
  if (subgraph % kWord != 0 || subgraph < kLowestHeapAddress) return std::nullopt;
  for (size_t word = kFirstContextWord; word <= kLastContextWord; ++word) {
    const auto* context = reinterpret_cast<const abi::Context*>(subgraph + word * kWord);
    const std::optional<abi::Context> copy = copier.Read(context);
    if (!copy) break;
    if (reinterpret_cast<uintptr_t>(copy->impl) == subgraph)
      return SubgraphCandidate{context, *copy};
  }
  return std::nullopt;
}

std::optional<SubgraphCandidate> CandidateInConstruction(CallerWords words,
                                                         const void* tensor_reserve,
                                                         bool may_be_uncounted) {
  if (const auto usual = OwnerOfReserve(words, tensor_reserve)) return usual;
  KernelCopier copier;
  for (const uintptr_t& word : words) {
    const uintptr_t subgraph = RacyLoad(&word);
    if (!may_be_uncounted && !HasSizeOfSubgraph(subgraph)) continue;
    const std::optional<SubgraphCandidate> found = CandidateAt(copier, subgraph);
    if (!found || found->copy.tensor_count != 0) continue;
    const size_t words_before = (reinterpret_cast<uintptr_t>(found->context) - subgraph) / kWord;
    if (HoldsBlock(copier.ViewItems<uintptr_t>(subgraph, words_before), tensor_reserve))
      return found;
  }
  return std::nullopt;
}

}  // namespace tfmon
