// The parts of TFLite's C structures that tfmon reads. They have not moved since TensorFlow 2.3;
// hooks/tflite/subgraph_layout.cc checks them against each runtime before they are trusted.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "buffer/format/records.h"

namespace tfmon::abi {

inline constexpr int kOk = 0;

enum BuiltinCode : int32_t {
  kAveragePool2d = 1,
  kConv2d = 3,
  kDepthwiseConv2d = 4,
  kDequantize = 6,
  kFullyConnected = 9,
  kRelu = 19,
  kReluN1To1 = 20,
  kRelu6 = 21,
  kReshape = 22,
  kResizeBilinear = 23,
  kCustom = 32,
  kPad = 34,
  kMean = 40,
  kSqueeze = 43,
  kDelegate = 51,
  kTransposeConv = 67,
  kExpandDims = 70,
  kQuantize = 114,
  kIf = 118,
  kWhile = 119,
  kDensify = 124,
  kBatchMatmul = 126,
  kVarHandle = 142,
  kAssignVariable = 144,
};

// Whether its second input is a kernel of weights.
constexpr bool HasKernel(int32_t code) {
  return code == kConv2d || code == kDepthwiseConv2d || code == kFullyConnected ||
         code == kTransposeConv || code == kBatchMatmul;
}

enum AllocationType : int32_t {
  kConstant = 1,
  kInArena = 2,
  kInPersistentArena = 3,
  kDynamic = 4,
  kDynamicConstant = 5,
  kProgramsBuffer = 6,
};

struct IntArray {
  int size;
};

inline std::span<const int> Items(const IntArray* array) {
  if (array == nullptr || array->size < 0) return {};
  return {reinterpret_cast<const int*>(array) + 1, static_cast<size_t>(array->size)};
}

struct AffineQuantization {
  static constexpr int32_t kType = 1;
  const IntArray* scales;  // Floats, in the same kind of array.
  const IntArray* zero_points;
  int32_t axis;
};

struct Tensor {
  int32_t type;
  void* data;
  const IntArray* dims;
  float scale;
  int32_t zero_point;
  AllocationType allocation_type;
  size_t bytes;
  const void* allocation;
  const char* name;
  void* delegate;
  int32_t buffer_handle;
  bool is_stale;
  bool is_variable;
  struct {
    int32_t type;
    const void* parameters;
  } quantization;
  void* sparsity;
  const IntArray* dims_signature;

  bool IsDynamic() const {
    return allocation_type == kDynamic || allocation_type == kDynamicConstant;
  }
};
static_assert(sizeof(Tensor) == (sizeof(void*) == 8 ? 112 : 64));

inline Shape ShapeOf(const Tensor& tensor) {
  const std::span<const int> dims = Items(tensor.dims);
  if (tensor.dims == nullptr || dims.size() > Shape::kMaxRank) return {};
  Shape shape{.rank = static_cast<int32_t>(dims.size())};
  for (size_t axis = 0; axis < dims.size(); ++axis) shape.dims[axis] = dims[axis];
  return shape;
}

// Of a TfLiteType. It is 0 where the size is not fixed.
inline uint64_t ElementBytesOf(int32_t type) {
  constexpr std::array<uint8_t, 20> kElementBytes = {0, 4, 4,  1, 8, 0, 1, 2, 8, 1,
                                                     2, 8, 16, 8, 0, 0, 4, 2, 0, 2};
  return static_cast<size_t>(type) < kElementBytes.size() ? kElementBytes[type] : 0;
}

// Unknown if the dims do not fit the tensor's bytes, as while it is being resized.
inline Shape SettledShapeOf(const Tensor& tensor) {
  uint64_t bytes = ElementBytesOf(tensor.type);
  if (bytes == 0) return ShapeOf(tensor);
  for (const int dim : Items(tensor.dims)) bytes *= dim;
  return bytes == tensor.bytes ? ShapeOf(tensor) : Shape{};
}

// TFLite allocates 16 bytes beyond a dynamic tensor's, for XNNPACK.
inline bool FillsBlock(const Tensor& tensor, uint64_t block_bytes) {
  return tensor.bytes == block_bytes || tensor.bytes + 16 == block_bytes;
}

struct VarHandleOptions {
  const char* container;
  const char* shared_name;
};

// The beginning of a node.
struct Node {
  const IntArray* inputs;
  const IntArray* outputs;
  const IntArray* intermediates;
  const IntArray* temporaries;
  void* user_data;
  void* builtin_data;
  const void* custom_data;
};

// The nodes that a delegate's node stands for. They follow its parameters in one block. An opaque
// delegate's parameters have one more word.
inline std::span<const int> NodesReplacedBy(const Node& node) {
  if (node.builtin_data == nullptr) return {};
  const std::span words(static_cast<const uintptr_t*>(node.builtin_data), 3);
  for (size_t word = 1; word <= 2; ++word) {
    if (words[word] == reinterpret_cast<uintptr_t>(words.data() + word + 3))
      return Items(reinterpret_cast<const IntArray*>(words[word]));
  }
  return {};
}

struct Context;

struct Callbacks {
  void* (*init)(Context*, const char* data, size_t length);
  void (*free)(Context*, void* user_data);
  int (*prepare)(Context*, Node*);
  int (*invoke)(Context*, Node*);

  bool operator==(const Callbacks&) const = default;
};

struct CallbacksWithData {
  void* (*init)(void*, Context*, const char* data, size_t length);
  void (*free)(void*, Context*, void* user_data);
  int (*prepare)(void*, Context*, Node*);
  int (*invoke)(void*, Context*, Node*);

  bool operator==(const CallbacksWithData&) const = default;
};

// A kernel made through the stable C API. Before TensorFlow 2.18 it ends earlier.
struct Operator {
  const char* custom_name;
  int version;
  Callbacks callbacks;
  void* async_kernel;
  int32_t builtin_code;
  int32_t node_index;
  uint64_t inplace_flags;
  void* data;
  CallbacksWithData with_data;
};

// Each release may append fields, so this is longer than any runtime's. Old ones end before
// `external`.
struct Registration {
  Callbacks callbacks;
  void* profiling_string;
  int32_t builtin_code;
  const char* custom_name;
  int version;
  Operator* external;
  std::array<void*, 7> later_fields;
};

// The beginning of a context. `impl` is its tflite::Subgraph.
struct Context {
  size_t tensor_count;
  int (*get_execution_plan)(Context*, IntArray** plan);
  const Tensor* tensors;
  const void* impl;
  void* resize_tensor;
  void* report_error;
  void* add_tensors;
  int (*get_node_and_registration)(Context*, int index, Node** node, Registration** registration);
  void* replace_nodes;
  int recommended_threads;  // -1 if the program has not chosen.
};

struct Delegate {
  static constexpr int64_t kAllowsDynamicTensors = 1;

  void* data;
  int (*prepare)(Context*, Delegate*);
  std::array<void*, 3> buffer_callbacks;
  int64_t flags;
  std::array<void*, 4> later_fields;
};

}  // namespace tfmon::abi
