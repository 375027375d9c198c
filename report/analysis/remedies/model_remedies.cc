// The remedies that change a model's file, or how it is held in memory.
#include <algorithm>
#include <functional>
#include <map>

#include "report/analysis/remedies/proposals.h"
#include "report/analysis/remedies/snippets.h"
#include "report/analysis/remedies/working_set.h"

namespace tfmon::report::advice {
namespace {

int64_t DenseFloatKernelOf(const LayerInfo& layer) {
  const bool is_dense = layer.name == "FULLY_CONNECTED" && layer.packed_bytes > 0;
  return is_dense && layer.is_kernel_float32 && !layer.is_kernel_unpacked ? layer.kernel_bytes : 0;
}

int64_t WeightCopyOf(const LayerInfo& layer) {
  const bool is_copy =
      layer.is_kernel_unpacked || layer.name == "DEQUANTIZE" || layer.name == "DENSIFY";
  return is_copy ? layer.copy_bytes.value_or(0) : 0;
}

std::string_view CallThatTakesAPathIn(Api api) {
  if (api == Api::kCompiledModelPython) return "CompiledModel.from_file in place of from_buffer";
  if (IsPythonPackage(api)) return "Interpreter's model_path in place of model_content";
  if (api == Api::kCompiledModelCpp) return "the CompiledModel::Create that takes a file's name";
  if (api == Api::kCompiledModelC) return "LiteRtCreateModelFromFile";
  if (api == Api::kCpp) return "FlatBufferModel::BuildFromFile";
  return api == Api::kStatic ? "FlatBufferModel::BuildFromFile or TfLiteModelCreateFromFile"
                             : "TfLiteModelCreateFromFile";
}

}  // namespace

// The run does not show which file the buffer was read from, so there is no code to print.
std::optional<Remedy> ModelPath(const RunUsage& run) {
  const auto buffer_of = [](const ModelUsage& model) {
    return model.IsInBuffer() ? model.info->file_bytes.value_or(model.info->bytes) : 0;
  };
  const Models models = run.ModelsOfOneApi(buffer_of, [](const ModelUsage& model) {
    return model.api != Api::kFramework && model.api != Api::kUnknown;
  });
  if (models.empty()) return {};

  Remedy remedy{.key = "model_path",
                .title = "Load the model from its file, not from a buffer",
                .models = IndicesOf(models),
                .how = "Do not read the file into memory, but give the runtime its path: use " +
                       std::string(CallThatTakesAPathIn(models[0]->api)) + '.',
                .cost =
                    "The model must be a plain file. Its pages stay in the RSS, but the kernel "
                    "can drop them."};

  remedy.anonymous_bytes = Scaled(run.ResidentIn(Detail::kModelBuffer), SumOver(models, buffer_of),
                                  SumOver(run.all, buffer_of));
  remedy.file_pages_bytes = SumOver(models, BytesReadByInvokes);
  return remedy;
}

// Convolutions are left out: many leave XNNPACK once quantised, with scratch that is unknown.
std::optional<Remedy> QuantizeWeights(const RunUsage& run) {
  const auto saved_in = [](const ModelUsage& model) {
    return model.SumInAllInterpreters(DenseFloatKernelOf) / 4 * 3;
  };
  // The quantizer reads only plain files, and a framework's own models cannot be replaced.
  const Models models = run.ModelsWhere(saved_in, [](const ModelUsage& model) {
    return model.Has(kFileExists) ? model.Has(kFileIsTheModel)
                                  : model.api != Api::kFramework && model.api != Api::kUnknown;
  });
  if (models.empty() || IsOldXnnpack(run.facts)) return {};

  Remedy remedy{.key = "quantize_weights",
                .title = "Quantise the fully connected layers' weights to 8 bits",
                .changes_model = true,
                .models = IndicesOf(models),
                .how =
                    "Make a new model in the current folder with ai-edge-quantizer. Give that "
                    "package an environment of its own, since it replaces the installed LiteRT "
                    "with the release that it pins.",
                .language = "python",
                .code = PythonThatQuantizes(LoadsOf(models)),
                .cost = "The outputs change a little: check the accuracy."};
  if (LacksAPath(models))
    remedy.how += " The run does not show a file for each model, so call quantize with the path.";

  int64_t in_buffers = 0;
  for (const ModelUsage* model : models) {
    remedy[Pool::kPacked] += saved_in(*model);
    remedy[Pool::kModel] += std::min(saved_in(*model), model->resident_bytes / 4 * 3);
    if (model->IsInBuffer()) in_buffers += saved_in(*model);
  }
  in_buffers = std::min(in_buffers, run.ResidentIn(Detail::kModelBuffer) / 4 * 3);
  remedy[Pool::kModel] += in_buffers;
  remedy.anonymous_bytes = remedy[Pool::kPacked] + in_buffers;
  if (!run.facts.applied.AreWeightsBacked()) return remedy;
  remedy.anonymous_bytes = in_buffers;
  remedy.file_pages_bytes = -SumOver(
      models, [](const ModelUsage& model) { return model.Sum(DenseFloatKernelOf) / 4 * 3; });
  return remedy;
}

// The copies become the file's pages, and the smaller form that was stored is gone.
std::optional<Remedy> AvoidWeightCopies(const RunUsage& run) {
  const Models models = run.ModelsWhere(
      [](const ModelUsage& model) { return model.SumInAllInterpreters(WeightCopyOf); },
      [](const ModelUsage& model) {
        return model.resident_bytes != 0 && !model.Has(kFileIsInMemory);
      });

  Remedy remedy{
      .key = "avoid_weight_copies",
      .title = "Store the weights in the form that they are run in",
      .changes_model = true,
      .models = IndicesOf(models),
      .how =
          "Convert the model again without float16, weight-only or sparse weights, which this "
          "runtime unpacks into a second copy.",
      .cost = "The file grows by the size of the copies, in pages that the kernel can drop."};

  const int64_t mapped = SumOver(models, &ModelUsage::resident_bytes);
  const int64_t resident = run.ResidentIn(Detail::kWeightCopies) + run.ResidentIn(Part::kArenas);
  remedy.anonymous_bytes = std::min(InAllLayers(models, WeightCopyOf), resident);
  if (remedy.anonymous_bytes < kLeastSavedBytes || run.facts.applied.AreWeightsBacked()) return {};
  remedy[Pool::kModel] = std::min(mapped, InAllLayers(models, [](const LayerInfo& layer) {
                                    return WeightCopyOf(layer) != 0 ? layer.weights_bytes : 0;
                                  }));
  remedy.file_pages_bytes = SumOver(models, [](const ModelUsage& model) {
    return model.Sum(
        [](const LayerInfo& layer) { return layer.IsInsideDelegate() ? 0 : WeightCopyOf(layer); });
  });
  // The size of a sparse kernel's indices, in the file and in the runtime's heap, is not
  // recorded.
  remedy.is_bound = std::any_of(run.facts.layers.begin(), run.facts.layers.end(),
                                [](const LayerInfo& layer) { return layer.is_kernel_sparse; });
  if (!remedy.is_bound) return remedy;
  const int64_t indices =
      run.ResidentIn(Part::kRuntime) + run.ResidentIn(Part::kAllocatorFree) + kLeastSavedBytes;
  remedy[Pool::kModel] = mapped + indices;
  remedy.anonymous_bytes += indices;
  return remedy;
}

}  // namespace tfmon::report::advice
