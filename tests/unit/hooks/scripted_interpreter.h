// An interpreter of one subgraph, laid out as TFLite's is and allocating in the same order. Its
// kernels are the test's. tests/runtime shows that real ones are like it.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "hooks/tflite/abi.h"

namespace tfmon::test {

// As in TensorFlow 2.14 and later.
struct ScriptedRegistration {
  abi::Callbacks callbacks;
  void* profiling_string;
  int32_t builtin_code;
  const char* custom_name;
  int version;
  abi::Operator* external;
  void* async_kernel;
  uint64_t inplace_flags;
};

struct ScriptedNode {
  abi::Node node;
  std::array<void*, 3> later_fields;
  ScriptedRegistration registration;
};

struct ScriptedPlanner {
  const void* table;
  const abi::Context* context;
  std::array<uintptr_t, 12> vectors;
  void* arena;
  uintptr_t arena_bytes;
  uintptr_t alignment;
  std::array<uintptr_t, 16> later_fields;
};

struct ScriptedSubgraph {
  std::array<void*, 2> first_fields{};
  std::vector<abi::Tensor> tensors;
  abi::Context context{};
  std::vector<ScriptedNode> nodes;
  bool is_consistent = true;
  std::vector<int> inputs{0};
  std::vector<int> outputs{1};
  std::vector<int> variables;
  void* error_reporter = nullptr;
  std::array<int, 3> next_indices{};
  std::vector<int> plan;
  const abi::IntArray* plan_copy = nullptr;
  ScriptedPlanner* planner = nullptr;
  std::vector<ScriptedSubgraph*>* siblings = nullptr;
  std::array<void*, 16> last_fields{};
};

class ScriptedInterpreter {
 public:
  // Interpreters of one name are of one model. `keeps_block`: the program's operator delete does.
  explicit ScriptedInterpreter(std::string model_name, bool keeps_block = false);
  ~ScriptedInterpreter();
  ScriptedInterpreter(const ScriptedInterpreter&) = delete;
  ScriptedInterpreter& operator=(const ScriptedInterpreter&) = delete;

  // Each node reads tensor 0 and writes tensor 1. Nodes with no invoke do nothing.
  void AddNode(abi::Callbacks callbacks, const char* name = "Op");
  void AddKernel(const ScriptedRegistration& registration);
  // One node of the delegate's takes the place of all.
  struct Delegate {
    abi::Callbacks kernel;
    const char* name = "Delegate";
    bool asks_for_plan = true;
    void (*prepare)() = nullptr;  // Runs before the kernel is handed over.
  };
  void ApplyDelegate(const Delegate& delegate);
  void Prepare();
  void AllocateArena(size_t bytes);
  void Invoke();

  ScriptedSubgraph& subgraph() { return *subgraph_; }
  ModelId model() const;  // With the monitored process.

  // For a kernel: makes tensor 1 a dynamic one of that many floats.
  static void ResizeOutput(abi::Context* context, int count);

 private:
  std::string model_name_;
  bool keeps_block_;
  std::vector<ScriptedSubgraph*> subgraphs_;
  ScriptedSubgraph* subgraph_;
};

}  // namespace tfmon::test
