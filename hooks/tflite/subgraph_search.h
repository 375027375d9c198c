// Recognises a tflite::Subgraph that tfmon does not follow yet, with no symbol and no RTTI.
//
// Its TfLiteContext is a few words in, and points back at it. The constructor sets that up, and
// reserves room for 128 tensors and then for 128 nodes. So at the second of those blocks, the
// Subgraph is on the stack and holds the first. These comparisons are made on a copy: until they
// hold, the address may be anything.
#pragma once

#include <cstddef>
#include <optional>

#include "hooks/process/monitor.h"
#include "hooks/tflite/caller_words.h"
#include "hooks/tflite/subgraph_layout.h"

namespace tfmon {

inline constexpr size_t kLeastSubgraphBytes = 48 * kWord;
inline constexpr size_t kMostSubgraphBytes = 256 * kWord;
// The words of a Subgraph at which its context is sought.
inline constexpr size_t kFirstContextWord = 4;
inline constexpr size_t kLastContextWord = 8;
inline constexpr size_t kReservedItems = 128;
inline constexpr size_t kTensorReserveBytes = kReservedItems * sizeof(abi::Tensor);

inline bool MayBeTensorReserve(size_t bytes) {
  return bytes - kTensorReserveBytes <= kMostHeaderBytes &&
         (bytes == kTensorReserveBytes || MayHideBlocks());
}

inline bool MayBeNodeReserve(size_t bytes) {
  constexpr size_t kWordEach = kReservedItems * sizeof(void*);
  return bytes > 16 * kWordEach && bytes <= 32 * kWordEach &&
         (bytes % kWordEach == 0 || MayHideBlocks());
}

// The two blocks that a Subgraph's constructor reserves.
struct Reserves {
  const void* tensors = nullptr;
  const void* nodes = nullptr;
};

// An object that points back at itself as a Subgraph does. It may be another thread's, or freed,
// so `context` is followed only once the thread is shown to be in a call on the object.
struct SubgraphCandidate {
  const abi::Context* context = nullptr;
  abi::Context copy{};
};

std::optional<SubgraphCandidate> CandidateAt(KernelCopier& copier, uintptr_t subgraph);

// Finds the Subgraph that the thread is constructing. `may_be_uncounted`: it may not be in the
// block map, which costs system calls for most words.
std::optional<SubgraphCandidate> CandidateInConstruction(CallerWords words,
                                                         const void* tensor_reserve,
                                                         bool may_be_uncounted);

}  // namespace tfmon
