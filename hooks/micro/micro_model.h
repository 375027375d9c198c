// The parts of a model's flatbuffer that explain a Micro arena, and when its tensors are alive.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hooks/tflite/flat_object.h"

namespace tfmon::micro {

// Tensors and ops are numbered through all subgraphs. Every such number in a Model is valid.
struct Model {
  // Time is counted as Micro's planner does: it goes up for each op and each call of a subgraph.
  static constexpr int kNever = -1;

  struct Tensor {
    FlatObject shape;
    FlatObject name;
    int subgraph = 0;
    uint32_t element_bytes = 0;
    uint32_t channels = 0;  // Of its quantization, or 0.
    bool is_variable = false;
    int first_time = kNever;
    int last_time = kNever;
    int first_node = -1;  // These two count within its subgraph.
    int last_node = -1;
  };
  // A run of `operands`.
  struct Operands {
    uint64_t address = 0;  // Of the flatbuffer's vector.
    int first = 0;
    int count = 0;
  };
  struct Op {
    Operands inputs;
    Operands outputs;
    FlatObject custom_name;
    int code = 0;
    int subgraph = 0;
    int node = 0;
    std::array<int, 2> callees{-1, -1};
    int time = kNever;
  };
  struct Graph {
    Operands inputs;
    Operands outputs;
    int first_tensor = 0;
    int tensor_count = 0;
    int first_op = 0;
    int op_count = 0;
  };

  std::span<const int> Of(const Operands& run) const {
    return std::span(operands).subspan(run.first, run.count);
  }

  std::vector<Graph> graphs;  // Never empty.
  std::vector<Tensor> tensors;
  std::vector<Op> ops;        // Never empty.
  std::vector<int> operands;  // Tensors, or -1 for an op's optional input that is left out.
  int end_time = 0;
};

bool IsModelAt(const ByteSource& source, uint64_t start);

// None if the model is damaged, or has more tensors and ops than `most_items`. The result refers to
// `source`.
std::optional<Model> ParseModel(const ByteSource& source, uint64_t start, size_t most_items);

std::string NameOfOp(const Model::Op& op);

}  // namespace tfmon::micro
