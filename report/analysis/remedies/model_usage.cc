#include "report/analysis/remedies/model_usage.h"

#include <algorithm>
#include <map>
#include <string_view>

namespace tfmon::report::advice {
namespace {

// Less than this says too little of how many interpreters there are.
constexpr int64_t kLeastPackedBytes = 1'000'000;

bool IsStockKernel(const Owner& op) {
  // CompiledModel also tries delegates that then take no node.
  if (op.kind == OwnerKind::kDelegate)
    return op.name == "TfLiteXNNPackDelegate" || op.replaced_nodes.empty();
  // BuiltinOpResolver registers these custom ops too.
  return op.is_builtin || op.name == "TFLite_Detection_PostProcess" || op.name == "Mfcc" ||
         op.name == "AudioSpectrogram";
}

// CompiledModel keeps inputs and outputs in buffers of its own, which an Interpreter seldom does.
Api WithTensorBuffers(const ModelSetup& setup) {
  if (setup.api == Api::kLiteRtPython) return Api::kCompiledModelPython;
  const bool is_framework = setup.api == Api::kStatic || (setup.features & kMayBeLiteRtLm) != 0;
  return is_framework ? Api::kFramework : setup.api;
}

// Many dynamic tensors follow only from the input's shape, and keep their first size.
bool DependsOnTheData(const Owner& maker, const DynamicTensor& tensor, const ModelInfo& model) {
  return maker.name == "WHERE" || maker.name == "UNIQUE" ||
         static_cast<uint64_t>(tensor.figures.allocations) > model.cycles.interpreters_created;
}

void AddTraits(const Facts& facts, std::vector<ModelUsage>& usages) {
  ModelUsage of_no_model;
  const auto usage_of = [&](size_t owner) -> ModelUsage& {
    const int model = facts.owners[owner].model;
    return model < 0 ? of_no_model : usages[model];
  };
  for (size_t index = 0; index < facts.owners.size(); ++index) {
    const Owner& owner = facts.owners[index];
    // Every node has an init, also one that a delegate replaces.
    if (owner.IsOp() && owner.phase == Phase::kInit && !IsStockKernel(owner))
      usage_of(index).needs_own_kernels = true;
  }
  for (const DynamicTensor& tensor : facts.tensors) {
    ModelUsage& usage = usage_of(tensor.owner);
    if (usage.info != nullptr && DependsOnTheData(facts.owners[tensor.owner], tensor, *usage.info))
      usage.has_varying_shapes = true;
  }
  for (const PlanInfo& plan : facts.plans)
    usage_of(plan.owner).preserves_tensors |= plan.is_preserved;
  for (const HoldingInfo& holding : facts.holdings) {
    ModelUsage& usage = usage_of(holding.owner);
    if (holding.detail != Detail::kVariables && usage.info != nullptr)
      usage.api = WithTensorBuffers(usage.info->setup);
  }
}

int64_t PackedByOneInterpreter(const ModelUsage& usage) {
  return usage.Sum([](const LayerInfo& layer) { return layer.packed_bytes.value_or(0); });
}

// The breakdown has the packed weights of all models in one figure.
// Once files back them, it has too few to tell how many interpreters there are.
void DividePackedWeights(int64_t resident_bytes, bool are_backed, std::vector<ModelUsage>& usages) {
  double expected_bytes = 0;
  for (ModelUsage& usage : usages) {
    const bool was_unloaded = usage.info->setup.mapped_bytes == 0 && !usage.IsInBuffer();
    usage.interpreters =
        was_unloaded ? 0 : static_cast<double>(std::max<int64_t>(usage.info->weight_copies, 1));
    expected_bytes += usage.interpreters * static_cast<double>(PackedByOneInterpreter(usage));
  }
  if (expected_bytes < kLeastPackedBytes || are_backed) return;
  for (ModelUsage& usage : usages) {
    const auto packed_bytes = static_cast<double>(PackedByOneInterpreter(usage));
    if (packed_bytes == 0) continue;
    usage.interpreters *= static_cast<double>(resident_bytes) / expected_bytes;
    usage.packed_bytes = ClampedBytes(usage.interpreters * packed_bytes);
  }
}

}  // namespace

int64_t ClampedBytes(double bytes) { return static_cast<int64_t>(std::clamp(bytes, 0.0, 1e14)); }

bool ModelUsage::CanBeReloaded() const {
  const bool is_in_archive = Has(kFileExists) && !Has(kFileIsTheModel);
  return !needs_own_kernels && !preserves_tensors && !is_in_archive && !Has(kFileWasPatched);
}

RunUsage::RunUsage(const Facts& of_run, const RssBreakdown& near_peak)
    : facts(of_run), breakdown(near_peak) {
  std::map<std::string_view, int64_t> models_in_file;
  for (const ModelInfo& model : facts.models) ++models_in_file[model.path];
  usages.reserve(facts.models.size());
  for (const ModelInfo& model : facts.models) {
    const auto index = static_cast<int>(usages.size());
    const auto first_from = [&](int number) {
      return std::partition_point(facts.layers.begin(), facts.layers.end(),
                                  [&](const LayerInfo& layer) { return layer.model < number; });
    };
    usages.push_back({.index = index,
                      .info = &model,
                      .api = model.setup.api,
                      .layers = {first_from(index), first_from(index + 1)},
                      .resident_bytes = model.setup.resident_bytes / models_in_file[model.path]});
  }
  AddTraits(facts, usages);
  DividePackedWeights(breakdown.ResidentIn(Detail::kPackedWeights),
                      facts.applied.AreWeightsBacked(), usages);
  for (const ModelUsage& usage : usages) all.push_back(&usage);
}

Models RunUsage::ModelsWhere(const BytesOf& bytes_of, const Predicate& works_on) const {
  Models models = all;
  std::erase_if(models, [&](const ModelUsage* model) {
    return bytes_of(*model) < kLeastBytesInAModel || !works_on(*model);
  });
  return models;
}

Models RunUsage::ModelsOfOneApi(const BytesOf& bytes_of, const Predicate& works_on) const {
  Models models = ModelsWhere(bytes_of, works_on);
  std::array<int64_t, static_cast<size_t>(kLastApi) + 1> bytes{};
  for (const ModelUsage* model : models) bytes[static_cast<size_t>(model->api)] += bytes_of(*model);
  const auto api = static_cast<Api>(std::max_element(bytes.begin(), bytes.end()) - bytes.begin());
  std::erase_if(models, [&](const ModelUsage* model) { return model->api != api; });
  return models;
}

std::vector<int> IndicesOf(const Models& models) {
  std::vector<int> indices;
  for (const ModelUsage* model : models) indices.push_back(model->index);
  return indices;
}

int64_t Scaled(int64_t bytes, int64_t numerator, int64_t denominator) {
  if (denominator <= 0) return 0;
  return ClampedBytes(static_cast<double>(bytes) * static_cast<double>(numerator) /
                      static_cast<double>(denominator));
}

// Until TensorFlow 2.14 XNNPACK makes its workspace in init, and lacks the options and kernels that
// remedies need.
bool IsOldXnnpack(const Facts& facts) {
  int64_t in_prepare = 0;
  int64_t planned = 0;
  for (const Owner& owner : facts.owners) {
    if (owner.kind == OwnerKind::kDelegate && owner.phase == Phase::kPrepare)
      in_prepare += owner.heap.allocated_bytes;
  }
  for (const PlanInfo& plan : facts.plans)
    planned += plan.kind == ListingKind::kWorkspace ? plan.bytes : 0;
  return in_prepare == 0 || in_prepare < planned;
}

// A program in C or C++ can embed a Python, and still load its models itself.
bool IsLoadedFromPython(const Facts& facts, const ModelUsage& model) {
  return model.api == Api::kFramework || model.api == Api::kUnknown
             ? facts.IsPython()
             : IsPythonPackage(model.api) || model.api == Api::kCFromPython;
}

bool HasMovableIndirection(const LayerInfo& layer) {
  return layer.IsInsideDelegate() &&
         (layer.name == "CONV_2D" || layer.name == "DEPTHWISE_CONV_2D" ||
          layer.name == "RESIZE_BILINEAR");
}

int64_t BackablePackedOf(const LayerInfo& layer) {
  const int64_t bytes = layer.packed_bytes.value_or(0);
  return bytes >= static_cast<int64_t>(kLeastBackedBytes) ? bytes : 0;
}

bool IsPythonPackage(Api api) {
  return api == Api::kLiteRtPython || api == Api::kTfliteRuntimePython ||
         api == Api::kTensorFlowPython || api == Api::kCompiledModelPython;
}

}  // namespace tfmon::report::advice
