// Reads a Subgraph that is known to be alive. Indices are checked against their arrays. An address
// that is only a guess is read with a KernelCopier instead.
//
// A Subgraph is read only while it is known to be alive: during a call on its interpreter, or with
// the registry locked and no sign yet of its destructor.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "buffer/os/pages.h"
#include "buffer/os/sync.h"
#include "hooks/tflite/abi.h"

namespace tfmon {

inline constexpr size_t kWord = sizeof(void*);

// For a word that is mapped, but that another thread may be writing, or that has no type.
[[gnu::no_sanitize_address, gnu::no_sanitize_thread]] inline uintptr_t RacyLoad(const void* word) {
  return *static_cast<const volatile uintptr_t*>(word);
}

// Where one runtime keeps the members of tflite::Subgraph that its C interface does not offer, in
// words from the object's start.
struct SubgraphLayout {
  // After the nodes come a flag, three vectors of tensor indices, a pointer and three ints.
  // Before TensorFlow 2.4 there are two ints, and the plan is a word nearer.
  static constexpr size_t kInputsAfterNodes = 4;
  static constexpr size_t kOutputsAfterNodes = kInputsAfterNodes + 3;
  static constexpr size_t kIntsAfterNodes = kInputsAfterNodes + 9 + 1;
  static constexpr size_t kPlanAfterNodes = kIntsAfterNodes + (sizeof(void*) == 8 ? 2 : 3);
  static constexpr size_t kMaxVectorBytes = size_t{1} << 30;

  size_t ItemCount(const uintptr_t* vector, size_t item_bytes) const {
    return has_counted_vectors ? vector[1] : (vector[1] - vector[0]) / item_bytes;
  }
  size_t FirstAfterPlan() const { return nodes + kPlanAfterNodes + 3; }
  // A node grew by a word in TensorFlow 2.6, when a registration still had eight.
  size_t RegistrationOffset() const {
    return (node_bytes == 17 * sizeof(void*) ? 9 : 10) * sizeof(void*);
  }

  size_t word_count = 0;
  size_t context = 0;
  // A vector is three pointers, except in Google's builds of libc++: a pointer and two counts.
  bool has_counted_vectors = false;
  size_t nodes = 0;  // A vector of (node, registration) pairs.
  size_t node_bytes = 0;
  size_t plan = 0;      // 0: not known until a plan has a node.
  size_t siblings = 0;  // A pointer to the interpreter's vector of subgraphs.
  size_t name = 0;      // A libstdc++ string. 0: not found.
};

inline std::span<const abi::Tensor> TensorsOf(const abi::Context& context) {
  return {context.tensors, context.tensor_count};
}

class SubgraphReader {
 public:
  SubgraphReader() = default;
  SubgraphReader(const abi::Context& context, const SubgraphLayout& layout)
      : context_(&context),
        words_(static_cast<const uintptr_t*>(context.impl)),
        nodes_(words_ + layout.nodes),
        layout_(&layout),
        node_bytes_inverse_((uint64_t{1} << 32) / layout.node_bytes + 1) {}

  const void* subgraph() const { return words_; }
  std::span<const uintptr_t> Words() const { return {words_, layout_->word_count}; }

  std::span<const abi::Tensor> Tensors() const {
    return {context_->tensors, context_->tensor_count};
  }
  // Null for an optional tensor that is absent.
  const abi::Tensor* TensorAt(int index) const {
    return static_cast<size_t>(index) < context_->tensor_count ? &context_->tensors[index]
                                                               : nullptr;
  }

  size_t NodeCount() const { return layout_->ItemCount(nodes_, layout_->node_bytes); }
  // Past the last, a node that has nothing.
  const abi::Node& NodeAt(size_t index) const {
    static constexpr abi::Node kNone{};
    if (index >= NodeCount()) return kNone;
    return *reinterpret_cast<const abi::Node*>(nodes_[0] + index * layout_->node_bytes);
  }
  // The runtime's own, which may be shorter than the type. The node must exist.
  const abi::Registration* RegistrationAt(size_t index) const {
    return reinterpret_cast<const abi::Registration*>(nodes_[0] + index * layout_->node_bytes +
                                                      layout_->RegistrationOffset());
  }
  // What it lacks is zero.
  abi::Registration CopyOfRegistration(size_t index) const;
  // Past the last node if it is not one of this subgraph's.
  size_t IndexOf(const abi::Node* node) const {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(node) - nodes_[0];
    return offset < SubgraphLayout::kMaxVectorBytes ? offset * node_bytes_inverse_ >> 32 : SIZE_MAX;
  }

  std::span<const int> Inputs() const {
    return Vector<int>(nodes_ + SubgraphLayout::kInputsAfterNodes);
  }
  std::span<const int> Outputs() const {
    return Vector<int>(nodes_ + SubgraphLayout::kOutputsAfterNodes);
  }
  std::span<const int> Plan() const {
    const size_t word = Load(layout_->plan);
    return word != 0 ? Vector<int>(words_ + word) : std::span<const int>();
  }
  // The place in the plan at which a run of prepares starts. It moves on when the run is over.
  int FirstToPrepare() const {
    return static_cast<int>(RacyLoad(nodes_ + SubgraphLayout::kIntsAfterNodes));
  }

  // The same for all subgraphs of one interpreter.
  const uintptr_t* InterpreterKey() const {
    return reinterpret_cast<const uintptr_t*>(words_[layout_->siblings]);
  }
  // Of its interpreter's subgraphs, itself included.
  size_t SiblingCount() const { return layout_->ItemCount(InterpreterKey(), kWord); }
  // -1 if the interpreter does not list it.
  int Index() const;
  // Set once its nodes have been added.
  std::string_view Name() const;

 private:
  template <class Item>
  std::span<const Item> Vector(const uintptr_t* words) const {
    return {reinterpret_cast<const Item*>(words[0]), layout_->ItemCount(words, sizeof(Item))};
  }

  const abi::Context* context_ = nullptr;
  const uintptr_t* words_ = nullptr;
  const uintptr_t* nodes_ = nullptr;
  const SubgraphLayout* layout_ = nullptr;
  uint64_t node_bytes_inverse_ = 0;  // 2^32 / node_bytes, rounded up: a division is slow.
};

}  // namespace tfmon
