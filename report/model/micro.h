// What a report knows of TFLite Micro's arenas, and the two tables that have Micro's format.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "buffer/format/micro_arena.h"

namespace tfmon::report {

// Figures are as the capture has them, so any can be kUnknown.
struct MicroArenaInfo {
  struct Op : MicroOp {
    std::string op_name;

    // "CONV_2D_3".
    std::string Label() const { return op_name + '_' + std::to_string(node); }
  };
  struct Tensor : MicroTensor {
    std::string tensor_name;
  };

  MicroArena stored{};  // Its enumerations, and its places in `ops`, are valid.
  std::string model_name;
  std::vector<Op> ops;
  std::vector<Tensor> tensors;

  // Every figure of a Micro arena is below this, so that their sums cannot overflow.
  static std::optional<int64_t> IfKnown(int64_t figure) {
    constexpr int64_t kLargest = int64_t{1} << 40;
    return figure >= 0 && figure < kLargest ? std::optional(figure) : std::nullopt;
  }
  std::optional<int64_t> SmallestBytes() const { return IfKnown(stored.smallest_bytes); }
  std::optional<int64_t> UsedBytes() const {
    const bool is_known = IfKnown(stored.head_bytes) && IfKnown(stored.tail_bytes);
    return is_known ? std::optional(stored.head_bytes + stored.tail_bytes) : std::nullopt;
  }
};

// The two tables add up one interpreter of each model. They are of Micro's own arenas if any was
// read, and otherwise of full TFLite's.
struct MicroFacts {
  std::optional<int64_t> total_bytes;
  std::optional<int64_t> head_bytes;
  std::optional<int64_t> tail_bytes;
  std::array<std::optional<KindUsage>, kAllocationKindCount> kinds;  // A member can be kUnknown.
  // What "% Memory" is a share of: the arenas, and those kinds that full TFLite keeps outside them.
  int64_t memory_bytes = 0;

  std::optional<int64_t> smallest_bytes;
  std::optional<std::string> runtime_path;  // Set if Micro's code was recognised.
  std::vector<MicroArenaInfo> arenas;

  bool IsPresent() const { return runtime_path || !arenas.empty(); }
};

}  // namespace tfmon::report
