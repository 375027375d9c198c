#include "report/analysis/remedies/wording.h"

#include <algorithm>
#include <map>

#include "buffer/os/process_maps.h"
#include "report/analysis/remedies/snippets.h"
#include "report/strings/units.h"

namespace tfmon::report::advice {
namespace {

Remedy For(const Models& models, Remedy remedy) {
  for (const ModelUsage* model : models) remedy.models.push_back(model->index);
  return remedy;
}

// The name stays the same for a retrained model at the same path, whose cache replaces the old.
std::string CacheNameOf(const ModelUsage& model) {
  uint64_t hash = model.IsInBuffer() ? model.info->fingerprint + model.index : 0;
  for (const unsigned char byte : model.info->path) hash = (hash ^ byte) * 0x100000001B3;
  return FormatHex(hash).substr(2) + ".xnnpack_cache";
}

// The versions of a model that were loaded from one path need one load between them.
std::vector<ModelToLoad> LoadsOf(const Models& models) {
  std::vector<ModelToLoad> loads;
  std::map<std::string, size_t> places;
  for (const ModelUsage* model : models) {
    ModelToLoad load{.suffix = '_' + std::to_string(model->index),
                     .path = model->Has(kFileExists) ? UnescapeMapsPath(model->info->path) : "",
                     .threads = model->info->setup.threads,
                     .cache_name = CacheNameOf(*model)};
    const size_t place = places.try_emplace(load.cache_name, loads.size()).first->second;
    if (place == loads.size()) loads.push_back(load);
    loads[place].threads = std::max(loads[place].threads, load.threads);
  }
  if (loads.size() == 1) loads[0].suffix.clear();
  return loads;
}

bool LacksAPath(const Models& models) {
  return std::any_of(models.begin(), models.end(),
                     [](const ModelUsage* model) { return !model->Has(kFileExists); });
}

// Adds code that takes the place of the program's own load.
void AddLoad(Remedy& remedy, Api api, const Models& models, const LoadOptions& options) {
  const bool is_python = IsPythonPackage(api);
  remedy.language = is_python                                           ? "python"
                    : api == Api::kCpp || api == Api::kCompiledModelCpp ? "c++"
                                                                        : "c";
  remedy.code = (is_python ? PythonThatLoads : NativeCodeThatLoads)(api, LoadsOf(models), options);
  remedy.how += " Carry over any other options and input sizes that the program sets.";
  if (!std::all_of(models.begin(), models.end(),
                   [](const ModelUsage* model) { return model->info->setup.threads.has_value(); }))
    remedy.how +=
        " The run does not show how many threads it uses, so give load_model that number.";
  if (api == Api::kStatic) remedy.how += " The code needs the runtime's C API to be linked in.";
  remedy.how += LacksAPath(models)
                    ? " The run does not show a file for each model, so give load_model the path."
                    : " If it reaches the model through a link, put the link's path in the code.";
}

void AddXnnpackOptions(Remedy& remedy, const Models& models, const LoadOptions& options) {
  const Api api = models[0]->api;
  const bool is_move = api == Api::kLiteRtPython;
  remedy.how = is_move ? "Python's Interpreter has no such option, so load the model as this "
                         "CompiledModel, and run it with run_by_index."
                       : "Load the model with this code.";
  if (is_move)
    remedy.cost += " CompiledModel's imports take up to 12 MB of RSS, 7 MB of it anonymous.";
  AddLoad(remedy, is_move ? Api::kCompiledModelPython : api, models, options);
}

// With the flag, no layer has a buffer. Where none needs one anyway, the flag does nothing.
bool MayHaveTransientIndirection(const ModelUsage* model) {
  const auto has_none = [](const LayerInfo& layer) {
    return !HasMovableIndirection(layer) || layer.indirection_bytes == 0;
  };
  return std::any_of(model->layers.begin(), model->layers.end(), HasMovableIndirection) &&
         std::all_of(model->layers.begin(), model->layers.end(), has_none);
}

std::string_view TransientOptionIn(Api api) {
  if (IsPythonPackage(api)) return "xnnpack_flags=0x23 to the CpuOptions";
  if (api == Api::kCompiledModelCpp) return "SetXNNPackFlags(0x23) to the CPU options";
  if (api == Api::kCompiledModelC) return "the line 'flags = 35' to the text of the CPU options";
  return "TFLITE_XNNPACK_DELEGATE_FLAG_TRANSIENT_INDIRECTION_BUFFER to the flags of an XNNPACK "
         "delegate";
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

bool CanAllBeReloaded(const Models& models) {
  return std::all_of(models.begin(), models.end(), std::mem_fn(&ModelUsage::CanBeReloaded));
}

// A program in C or C++ can embed a Python, and still load its models itself.
bool IsLoadedFromPython(const Report& report, const ModelUsage& model) {
  return model.api == Api::kFramework || model.api == Api::kUnknown
             ? report.IsPython()
             : IsPythonPackage(model.api) || model.api == Api::kCFromPython;
}

}  // namespace

Remedy WeightCache(const Report& report, const Models& models) {
  Remedy remedy{
      .key = "weight_cache",
      .title = "Turn on XNNPACK's weight cache",
      .cost =
          "A file on a disk for each model, as large as its packed weights. Each load reads the "
          "model to hash it. The first after a change of model, runtime or CPU builds the "
          "file, while other workers wait, and saves less."};
  AddXnnpackOptions(remedy, models,
                    {.cache_folder = report.cache_folder,
                     .has_transient_indirection =
                         std::any_of(models.begin(), models.end(), MayHaveTransientIndirection)});
  return For(models, std::move(remedy));
}

Remedy TransientIndirection(const Models& models, bool has_weight_cache) {
  Remedy remedy{.key = "transient_indirection",
                .title = "Let XNNPACK build its indirection buffers in the workspace",
                .cost = "Slower invokes: each builds them again."};
  const Api api = models[0]->api;
  const std::string option(TransientOptionIn(api));
  // A new load would lose the program's cache or kernels, so it gets the one option to add.
  if (api != Api::kLiteRtPython &&
      (has_weight_cache || api == Api::kCFromPython || !CanAllBeReloaded(models))) {
    remedy.how = "Add " + option + " that the model is loaded with.";
  } else {
    AddXnnpackOptions(remedy, models, {.has_transient_indirection = true});
    remedy.how += " To have weight_cache too, take that code and add " + option + " in it.";
  }
  return For(models, std::move(remedy));
}

Remedy DropModelPages(const Report& report, const Models& models) {
  std::vector<std::string> paths;
  for (ModelToLoad& load : LoadsOf(models)) paths.push_back(std::move(load.path));
  const bool is_python = IsLoadedFromPython(report, *models[0]);
  return For(
      models,
      {.key = "drop_model_pages",
       .title = "Drop the model's pages once its weights are packed",
       .how = std::string(is_python ? "Run this" : "Call drop_model_pages") +
              " after each load, once the tensors are allocated, and while no other thread is "
              "unloading the model.",
       .language = is_python ? "python" : "c",
       .code = is_python ? PythonThatDropsPages(paths) : CThatDropsPages(paths),
       .cost =
           "The RSS while loading stays as it is, and the kernel could drop these pages itself."});
}

// The run does not show which file the buffer was read from, so there is no code to print.
Remedy ModelPath(const Models& models) {
  return For(models,
             {.key = "model_path",
              .title = "Load the model from its file, not from a buffer",
              .how = "Do not read the file into memory, but give the runtime its path: use " +
                     std::string(CallThatTakesAPathIn(models[0]->api)) + '.',
              .cost = "The model must be a plain file. Its pages stay in the RSS, but the kernel "
                      "can drop them."});
}

Remedy QuantizeWeights(const Models& models) {
  Remedy remedy{.key = "quantize_weights",
                .title = "Quantise the fully connected layers' weights to 8 bits",
                .changes_model = true,
                .how =
                    "Make a new model in the current folder with ai-edge-quantizer. Give that "
                    "package an environment of its own, since it replaces the installed LiteRT "
                    "with the release that it pins.",
                .language = "python",
                .code = PythonThatQuantizes(LoadsOf(models)),
                .cost = "The outputs change a little: check the accuracy."};
  if (LacksAPath(models))
    remedy.how += " The run does not show a file for each model, so call quantize with the path.";
  return For(models, std::move(remedy));
}

Remedy AvoidWeightCopies(const Models& models) {
  return For(
      models,
      {.key = "avoid_weight_copies",
       .title = "Store the weights in the form that they are run in",
       .changes_model = true,
       .how = "Convert the model again without float16, weight-only or sparse weights, which this "
              "runtime unpacks into a second copy.",
       .cost = "The file grows by the size of the copies, in pages that the kernel can drop."});
}

Remedy NewerRuntime(const Models& models) {
  Remedy remedy{.key = "newer_runtime",
                .title = "Move to a runtime whose XNNPACK wastes less",
                .how = "Use LiteRT 2.3 or later.",
                .cost = "Its code may be larger, which this figure leaves out."};
  const Api api = models[0]->api;
  if (api == Api::kLiteRtPython || api == Api::kCompiledModelPython) {
    remedy.how += " Run this in the program's environment.";
    remedy.language = "sh";
    remedy.code = "python3 -m pip install 'ai-edge-litert>=2.3'\n";
  } else if (IsPythonPackage(api)) {
    remedy.how += " It is another package than the program imports, so load the model like this.";
    AddLoad(remedy, Api::kLiteRtPython, models, {});
    remedy.code.insert(0, "# python3 -m pip install 'ai-edge-litert>=2.3'\n");
  }
  return For(models, std::move(remedy));
}

Remedy WithoutXnnpack(const Models& models) {
  Remedy remedy{
      .key = "without_xnnpack",
      .title = "Run on the builtin kernels",
      .is_last_resort = true,
      .how = "Build the interpreter without the delegate, and measure again.",
      .cost = "Slower invokes. The kernels' scratch can take back all of the saving, or more."};
  if (models[0]->api == Api::kStatic) {
    remedy.how += " In C++, use BuiltinOpResolverWithoutDefaultDelegates, and add no delegate.";
  } else {
    AddLoad(remedy, models[0]->api, models, {.has_xnnpack = false});
  }
  return For(models, std::move(remedy));
}

Remedy StopPreservingTensors(const Report& report, const Models& models) {
  return For(models, {.key = "stop_preserving_tensors",
                      .title = "Let the arena reuse the places of dead tensors",
                      .how = IsLoadedFromPython(report, *models[0])
                                 ? "Leave out experimental_preserve_all_tensors=True."
                                 : "Leave out InterpreterOptions::SetPreserveAllTensors.",
                      .cost = "Only the outputs can be read after an invoke."});
}

Remedy TrimAllocator(const Report& report) {
  Remedy remedy{.key = "trim_allocator",
                .title = "Give freed memory back to the kernel",
                .how = "Tune the allocator to give freed pages back sooner.",
                .cost = "Pages that are needed again are faulted in again."};
  if (report.host_allocator != "glibc") return remedy;
  remedy.how = "Set MALLOC_ARENA_MAX=1 or MALLOC_MMAP_THRESHOLD_=131072, or call malloc_trim(0).";
  if (!report.IsPython()) return remedy;
  remedy.language = "python";
  remedy.code = "import ctypes\nctypes.CDLL(None).malloc_trim(0)\n";
  return remedy;
}

Remedy ShareBetweenProcesses(const Models& models) {
  return For(models, {.key = "share_between_processes",
                      .title = "Pack the weights once for all the workers",
                      .how = "Load the model on one thread and allocate its tensors in the parent, "
                             "and then fork the workers.",
                      .cost = "The total PSS falls by as much, but no one process's RSS does. "
                              "Threads do not survive a fork."});
}

}  // namespace tfmon::report::advice
