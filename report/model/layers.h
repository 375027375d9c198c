// A report's layers and plans, and the questions that several views ask of them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "buffer/format/layers.h"

namespace tfmon::report {

// One step of a subgraph, for one interpreter.
struct LayerInfo {
  int model = -1;
  int subgraph = -1;
  int node = -1;
  std::string name;
  std::vector<int> nodes;
  std::string output;
  int delegate_node = -1;
  int64_t weights_bytes = 0;
  std::optional<int64_t> packed_bytes;
  std::optional<int64_t> copy_bytes;
  std::optional<int64_t> indirection_bytes;
  std::optional<int64_t> operator_bytes;
  std::optional<int64_t> scratch_bytes;  // These two are unknown until there is a plan.
  std::optional<int64_t> alive_bytes;
  int64_t output_bytes = 0;  // The tensors that it writes, planned or dynamic.
  int64_t kernel_bytes = 0;  // Of a convolution or the like, as stored.
  bool is_kernel_float32 = false;
  bool is_kernel_float16 = false;
  bool is_kernel_sparse = false;
  bool is_kernel_unpacked = false;  // By a DEQUANTIZE or DENSIFY.

  bool IsInsideDelegate() const { return delegate_node >= 0 && delegate_node != node; }
  // What is known to be allocated for it alone.
  int64_t OwnBytes() const {
    return packed_bytes.value_or(0) + copy_bytes.value_or(0) + indirection_bytes.value_or(0) +
           operator_bytes.value_or(0) + scratch_bytes.value_or(0);
  }
  int64_t TotalBytes() const { return weights_bytes + OwnBytes() + output_bytes; }
  // "CONV_2D_3".
  std::string Label() const { return name + '_' + std::to_string(node); }
};

struct PlanTensor {
  std::string name;
  int node = -1;
  bool is_scratch = false;
  int first_step = 0;  // Both are valid steps of its plan.
  int last_step = 0;
  std::optional<int64_t> offset;
  int64_t bytes = 0;
};

struct PlanInfo {
  size_t owner = 0;  // The subgraph.
  ListingKind kind = ListingKind::kArena;
  int64_t bytes = 0;
  bool is_preserved = false;
  std::vector<int> steps;            // The node of each, or -1.
  std::vector<int64_t> alive_bytes;  // By step.
  size_t fullest_step = 0;
  std::vector<PlanTensor> tensors;  // Largest first.

  int64_t FullestBytes() const { return steps.empty() ? 0 : alive_bytes[fullest_step]; }
  // -1 in a persistent arena, which is always full.
  int FullestNode() const {
    return steps.empty() || kind == ListingKind::kPersistent ? -1 : steps[fullest_step];
  }
  int64_t WasteBytes() const { return std::max<int64_t>(bytes - FullestBytes(), 0); }
  bool IsAliveAtFullest(const PlanTensor& tensor) const {
    const auto step = static_cast<int>(fullest_step);
    return tensor.first_step <= step && step <= tensor.last_step;
  }
};

// Listed only for a subgraph in which some tensor is named by a number.
struct NamedTensor {
  size_t owner = 0;  // The subgraph.
  int node = -1;     // The op that makes it.
  std::string name;
};

// A resource variable, or a buffer that the program gave to a tensor.
struct HoldingInfo {
  size_t owner = 0;  // A subgraph that uses it.
  Detail detail = Detail::kNone;
  std::string name;
  int64_t bytes = 0;
};

}  // namespace tfmon::report
