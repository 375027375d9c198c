#include "hooks/micro/micro_model.h"

#include "hooks/tflite/op_names.h"

namespace tfmon::micro {
namespace {

// Fields of TFLite's schema.
enum ModelField : uint8_t { kOperatorCodes = 1, kSubgraphs = 2 };
enum CodeField : uint8_t { kNarrowCode = 0, kCustomName = 1, kWideCode = 3 };
enum GraphField : uint8_t { kTensors, kGraphInputs, kGraphOutputs, kOperators };
enum TensorField : uint8_t { kShape = 0, kType = 1, kName = 3, kQuantized = 4, kIsVariable = 5 };
enum QuantizationField : uint8_t { kScales = 2, kZeroPoints = 3 };
enum OperatorField : uint8_t { kCodeIndex = 0, kInputs = 1, kOutputs = 2, kOptions = 4 };
enum OpCode : uint8_t { kCustom = 32, kIf = 118, kWhile = 119, kCallOnce = 129 };

// By TensorType. Micro gives each 4-bit number a byte.
constexpr std::array<uint8_t, 19> kElementBytes = {4, 2,  4, 1, 8, 0, 1, 2, 8, 1,
                                                   8, 16, 8, 4, 0, 4, 2, 1, 2};
// These bound the work on a damaged model, whose vectors can overlap and whose calls can recur.
constexpr size_t kOperandsForAnItem = 16;
constexpr int kDeepestCall = 16;

class Parser {
 public:
  explicit Parser(size_t most_items)
      : items_left_(most_items), operands_left_(kOperandsForAnItem * most_items) {}

  std::optional<Model> Parse(const FlatObject& root) {
    const FlatObject graphs = root.Field(kSubgraphs);
    const uint32_t count = Take(items_left_, graphs.size());
    for (uint32_t index = 0; index < count; ++index) AddGraph(graphs[index], root);
    if (!is_sound_ || model_.ops.empty()) return std::nullopt;
    Schedule(0, 0);
    return is_sound_ ? std::optional(std::move(model_)) : std::nullopt;
  }

 private:
  int Take(size_t& left, uint32_t count) {
    is_sound_ = is_sound_ && count <= left;
    if (!is_sound_) return 0;
    left -= count;
    return static_cast<int>(count);
  }

  Model::Operands AddOperands(const FlatObject& vector, const Model::Graph& graph, int lowest = 0) {
    const Model::Operands run{vector.address(), static_cast<int>(model_.operands.size()),
                              Take(operands_left_, vector.size())};
    for (int place = 0; place < run.count; ++place) {
      const int index = vector.IntAt(place);
      is_sound_ = is_sound_ && index >= lowest && index < graph.tensor_count;
      model_.operands.push_back(is_sound_ && index >= 0 ? graph.first_tensor + index : -1);
    }
    return run;
  }

  void AddTensor(const FlatObject& tensor) {
    const uint32_t type = tensor.Number(kType, 1);
    const FlatObject quantization = tensor.Field(kQuantized);
    model_.tensors.push_back(
        {.shape = tensor.Field(kShape),
         .name = tensor.Field(kName),
         .subgraph = static_cast<int>(model_.graphs.size()),
         .element_bytes = type < kElementBytes.size() ? kElementBytes[type] : 0U,
         .channels =
             quantization.Field(kZeroPoints).size() != 0 ? quantization.Field(kScales).size() : 0,
         .is_variable = tensor.Number(kIsVariable, 1) != 0});
  }

  void AddOp(const FlatObject& stored, const FlatObject& root, const Model::Graph& graph,
             int node) {
    const FlatObject code = root.Field(kOperatorCodes)[stored.Number(kCodeIndex)];
    Model::Op op{
        .inputs = AddOperands(stored.Field(kInputs), graph, -1),
        .outputs = AddOperands(stored.Field(kOutputs), graph),
        .custom_name = code.Field(kCustomName),
        .code = static_cast<int>(std::max(code.Number(kNarrowCode, 1), code.Number(kWideCode))),
        .subgraph = static_cast<int>(model_.graphs.size()),
        .node = node};
    // The options of these three begin with the subgraphs that they call.
    if (op.code == kIf || op.code == kWhile || op.code == kCallOnce) {
      for (int callee = 0; callee < (op.code == kCallOnce ? 1 : 2); ++callee)
        op.callees[callee] = static_cast<int>(stored.Field(kOptions).Number(callee));
    }
    model_.ops.push_back(op);
  }

  void AddGraph(const FlatObject& stored, const FlatObject& root) {
    const FlatObject tensors = stored.Field(kTensors);
    const FlatObject ops = stored.Field(kOperators);
    Model::Graph graph{.first_tensor = static_cast<int>(model_.tensors.size()),
                       .tensor_count = Take(items_left_, tensors.size()),
                       .first_op = static_cast<int>(model_.ops.size()),
                       .op_count = Take(items_left_, ops.size())};
    graph.inputs = AddOperands(stored.Field(kGraphInputs), graph);
    graph.outputs = AddOperands(stored.Field(kGraphOutputs), graph);
    for (int index = 0; index < graph.tensor_count; ++index) AddTensor(tensors[index]);
    for (int node = 0; node < graph.op_count; ++node) AddOp(ops[node], root, graph, node);
    model_.graphs.push_back(graph);
  }

  void Use(const Model::Operands& run, int node) {
    Take(operands_left_, 1 + run.count);
    for (const int index : model_.Of(run)) {
      if (index < 0) continue;
      Model::Tensor& tensor = model_.tensors[index];
      if (tensor.first_time == Model::kNever) {
        tensor.first_time = model_.end_time;
        tensor.first_node = node;
      }
      tensor.last_time = model_.end_time;
      tensor.last_node = node;
    }
  }

  void Schedule(size_t subgraph, int depth) {
    is_sound_ = is_sound_ && subgraph < model_.graphs.size() && depth < kDeepestCall;
    if (!is_sound_) return;
    const Model::Graph& graph = model_.graphs[subgraph];
    Use(graph.inputs, 0);
    for (int node = 0; node < graph.op_count && is_sound_; ++node) {
      Model::Op& op = model_.ops[graph.first_op + node];
      op.time = ++model_.end_time;
      Use(op.outputs, node);
      for (const int callee : op.callees) {
        if (callee < 0) continue;
        ++model_.end_time;
        Schedule(callee, depth + 1);
      }
      Use(op.inputs, node);
      Use(op.outputs, node);
    }
    Use(graph.outputs, std::max(graph.op_count - 1, 0));
  }

  Model model_;
  size_t items_left_;
  size_t operands_left_;
  bool is_sound_ = true;
};

}  // namespace

bool IsModelAt(const ByteSource& source, uint64_t start) {
  std::array<char, 4> identifier{};
  return source.Copy(start + 4, identifier.data(), identifier.size()) &&
         std::string_view(identifier.data(), identifier.size()) == "TFL3";
}

std::optional<Model> ParseModel(const ByteSource& source, uint64_t start, size_t most_items) {
  return Parser(most_items).Parse(FlatObject::RootAt(source, start));
}

std::string NameOfOp(const Model::Op& op) {
  constexpr size_t kLongestName = 128;
  return op.code == kCustom ? op.custom_name.Text(kLongestName) : BuiltinOpName(op.code);
}

}  // namespace tfmon::micro
