// The remedies that change how XNNPACK is set up, or which XNNPACK runs.
#include <algorithm>
#include <functional>
#include <map>

#include "report/analysis/remedies/proposals.h"
#include "report/analysis/remedies/snippets.h"

namespace tfmon::report::advice {
namespace {

// Python's Interpreter has no XNNPACK options, so a remedy migrates it to CompiledModel. Most of
// what that adds is modules which the program may have imported already, so its cost is only a
// range.
constexpr int64_t kLeastMigrationBytes = 3'000'000;
constexpr int64_t kMostMigrationBytes = 12'000'000;
constexpr int64_t kMostAnonymousMigrationBytes = 7'000'000;

// A saving is known only where it is many times the cost of migrating.
bool IsWithinMigrationCost(int64_t saved_bytes) { return saved_bytes < 8 * kMostMigrationBytes; }

std::optional<Remedy> SubtractMigrationCost(Remedy remedy, Pool pool) {
  if (remedy.anonymous_bytes < kMostAnonymousMigrationBytes + kLeastSavedBytes) return {};
  remedy.is_bound = remedy.is_bound || IsWithinMigrationCost(remedy[pool]);
  remedy[pool] = std::max<int64_t>(
      remedy[pool] - (remedy.is_bound ? kLeastMigrationBytes : kMostMigrationBytes), 0);
  if (!remedy.is_bound) remedy.anonymous_bytes -= kMostAnonymousMigrationBytes;
  return remedy;
}

// LiteRT 2.3 has wheels only for 64 bits, and for the Pythons whose frames tfmon can read.
bool CanChangeRuntime(const Facts& facts, const ModelUsage& model) {
  if (!IsPythonPackage(model.api))
    return model.api != Api::kFramework && model.api != Api::kUnknown;
  const bool is_litert = model.api == Api::kLiteRtPython || model.api == Api::kCompiledModelPython;
  return facts.pointer_bytes == 8 && !facts.unread_python && (is_litert || model.CanBeReloaded());
}

int64_t IndirectionOf(const LayerInfo& layer) { return layer.indirection_bytes.value_or(0); }

// Planners before LiteRT 2.3 never use a gap at offset 0. Later ones waste a fifth at most.
bool IsOfOldPlanner(const PlanInfo& plan) {
  return plan.kind == ListingKind::kWorkspace && plan.WasteBytes() > plan.FullestBytes() / 2;
}

// A cache is tied to the bytes of the model's file, so it would not follow weights that lie in
// another. A subgraph with more weights than the file has bytes must have such.
bool HasExternalWeights(const ModelUsage& model) {
  std::map<int, int64_t> kernel_bytes;
  for (const LayerInfo& layer : model.layers) {
    kernel_bytes[layer.subgraph] += layer.kernel_bytes;
    if (kernel_bytes[layer.subgraph] > model.info->file_bytes.value_or(INT64_MAX)) return true;
  }
  return false;
}

// Python's Interpreter has to give way to CompiledModel, which needs to know its outputs' sizes.
bool CanSetXnnpackOptions(const ModelUsage& model) {
  if (model.api == Api::kFramework || !model.Has(kHasXnnpackOptions)) return false;
  return model.api != Api::kLiteRtPython || (model.CanBeReloaded() && !model.has_varying_shapes);
}

void AddXnnpackOptions(Remedy& remedy, const Models& models, const LoadOptions& options) {
  const Api api = models[0]->api;
  const bool is_migration = api == Api::kLiteRtPython;
  remedy.how = is_migration ? "Python's Interpreter has no such option, so load the model as this "
                              "CompiledModel, and run it with run_by_index."
                            : "Load the model with this code.";
  if (is_migration)
    remedy.cost += " CompiledModel's imports take up to 12 MB of RSS, 7 MB of it anonymous.";
  AddLoad(remedy, is_migration ? Api::kCompiledModelPython : api, models, options);
}

// With the flag, no layer has a buffer. run.ModelsWhere none needs one anyway, the flag does
// nothing.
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

bool CanAllBeReloaded(const Models& models) {
  return std::all_of(models.begin(), models.end(), std::mem_fn(&ModelUsage::CanBeReloaded));
}

}  // namespace

// The packed weights move to a file. Kernels that XNNPACK finds there are never read.
std::optional<Remedy> WeightCache(const RunUsage& run) {
  const Models models = run.ModelsOfOneApi(&ModelUsage::packed_bytes, [](const ModelUsage& model) {
    return CanSetXnnpackOptions(model) && model.Has(kHasWeightCache) && model.CanBeReloaded() &&
           model.api != Api::kCFromPython && !HasExternalWeights(model);
  });
  if (models.empty() || run.facts.cache_folder.empty()) return {};

  Remedy remedy{
      .key = "weight_cache",
      .title = "Turn on XNNPACK's weight cache",
      .models = IndicesOf(models),
      .cost =
          "A file on a disk for each model, as large as its packed weights. Each load reads the "
          "model to hash it. The first after a change of model, runtime or CPU builds the "
          "file, while other workers wait, and saves less."};
  AddXnnpackOptions(remedy, models,
                    {.cache_folder = run.facts.cache_folder,
                     .has_transient_indirection =
                         std::any_of(models.begin(), models.end(), MayHaveTransientIndirection)});

  int64_t most_unread = 0;
  for (const ModelUsage* model : models) {
    const ModelInfo& info = *model->info;
    // Pages on tmpfs stay in memory whether they are mapped or not.
    const int64_t resident = model->Has(kFileIsInMemory) ? 0 : model->resident_bytes;
    const int64_t parsed = Scaled(info.parsed_bytes, std::max<int64_t>(info.weight_copies, 1), 1);
    const int64_t unread = model->SumInAllInterpreters([](const LayerInfo& layer) {
      return layer.packed_bytes > 0 && !layer.is_kernel_unpacked ? layer.kernel_bytes : 0;
    });
    remedy[Pool::kModel] += std::min(unread, resident - std::min(resident, parsed));
    // Parsing maps some pages in any case, and tfmon could not always count them.
    remedy.is_bound = remedy.is_bound || (resident != 0 && info.parsed_bytes == 0);
    most_unread += std::min(unread, resident);
    remedy[Pool::kPacked] += std::min(info.repeated_weight_bytes, model->packed_bytes);
    remedy.anonymous_bytes += model->packed_bytes;
    remedy.file_pages_bytes += ClampedBytes(static_cast<double>(model->packed_bytes) /
                                            std::max(model->interpreters, 1.0)) -
                               std::min(info.repeated_weight_bytes, model->packed_bytes);
  }
  if (models[0]->api != Api::kLiteRtPython) return remedy;
  // What parsing maps depends on the page cache, which changes, so a bound cannot count on it.
  if (IsWithinMigrationCost(remedy[Pool::kModel])) {
    remedy.is_bound = true;
    remedy[Pool::kModel] = most_unread;
  }
  return SubtractMigrationCost(std::move(remedy), Pool::kModel);
}

// Each buffer becomes its layer's scratch, which can raise the fullest step.
std::optional<Remedy> TransientIndirection(const RunUsage& run) {
  const Models models = run.ModelsOfOneApi(
      [](const ModelUsage& model) { return model.SumInAllInterpreters(IndirectionOf); },
      [is_old = IsOldXnnpack(run.facts)](const ModelUsage& model) {
        return CanSetXnnpackOptions(model) && (model.Has(kHasWeightCache) || !is_old);
      });
  if (models.empty()) return {};

  Remedy remedy{.key = "transient_indirection",
                .title = "Let XNNPACK build its indirection buffers in the workspace",
                .models = IndicesOf(models),
                .cost = "Slower invokes: each builds them again."};
  const Api api = models[0]->api;
  const std::string option(TransientOptionIn(api));
  // A new load would lose the program's cache or kernels, so it gets the one option to add.
  if (api != Api::kLiteRtPython && (run.ResidentIn(Detail::kWeightCache) != 0 ||
                                    api == Api::kCFromPython || !CanAllBeReloaded(models))) {
    remedy.how = "Add " + option + " that the model is loaded with.";
  } else {
    AddXnnpackOptions(remedy, models, {.has_transient_indirection = true});
    remedy.how += " To have weight_cache too, take that code and add " + option + " in it.";
  }

  remedy.is_bound = std::any_of(run.facts.plans.begin(), run.facts.plans.end(), IsOfOldPlanner);
  const int64_t saved = SumOver(models, [&](const ModelUsage& model) {
    int64_t all_moved = 0;
    int64_t fullest_before = 0;
    int64_t fullest_after = 0;
    for (const LayerInfo& layer : model.layers) {
      if (!layer.IsInsideDelegate()) continue;
      const int64_t moved = HasMovableIndirection(layer) ? IndirectionOf(layer) : 0;
      fullest_before = std::max(fullest_before, layer.alive_bytes.value_or(0));
      fullest_after = std::max(fullest_after, layer.alive_bytes.value_or(0) + moved);
      all_moved += moved;
    }
    const int64_t growth = remedy.is_bound ? 0 : fullest_after - fullest_before;
    return ClampedBytes(static_cast<double>(all_moved - growth) * model.interpreters);
  });
  remedy.anonymous_bytes = remedy[Pool::kIndirection] =
      Scaled(saved, run.ResidentIn(Detail::kIndirection), InAllLayers(run.all, IndirectionOf));
  if (models[0]->api != Api::kLiteRtPython) return remedy;
  return SubtractMigrationCost(std::move(remedy), Pool::kIndirection);
}

std::optional<Remedy> NewerRuntime(const RunUsage& run) {
  std::vector<int64_t> waste(run.usages.size());
  int64_t planned = 0;
  for (const PlanInfo& plan : run.facts.plans) {
    if (plan.kind != ListingKind::kWorkspace) continue;
    planned += plan.bytes;
    if (const int model = run.facts.owners[plan.owner].model; model >= 0 && IsOfOldPlanner(plan))
      waste[model] += plan.WasteBytes() - plan.FullestBytes() / 10;
  }
  const auto waste_of = [&](const ModelUsage& model) { return waste[model.index]; };
  const Models models = run.ModelsOfOneApi(
      waste_of, [&](const ModelUsage& model) { return CanChangeRuntime(run.facts, model); });
  if (models.empty()) return {};

  Remedy remedy{.key = "newer_runtime",
                .title = "Move to a runtime whose XNNPACK wastes less",
                .models = IndicesOf(models),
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

  remedy[Pool::kPlans] =
      Scaled(SumOver(models, waste_of), run.ResidentIn(Detail::kWorkspace), planned);
  // Nor do later ones keep fp16 kernels expanded.
  const int64_t expanded = InAllLayers(models, [](const LayerInfo& layer) {
    const int64_t bytes = layer.is_kernel_float16 ? layer.copy_bytes.value_or(0) : 0;
    // A sparse one is kept dense, in fp16.
    return layer.is_kernel_sparse ? std::max<int64_t>(bytes - layer.packed_bytes.value_or(0) / 2, 0)
                                  : bytes;
  });
  remedy[Pool::kCopies] = std::min(run.ResidentIn(Detail::kWeightCopies), expanded);
  remedy.anonymous_bytes = remedy.RssBytes();
  return remedy;
}

// A delegated node is never prepared, so its builtin kernel's scratch is unknown. The C API and
// CompiledModel's cannot turn a default delegate off.
std::optional<Remedy> WithoutXnnpack(const RunUsage& run) {
  const Models models = run.ModelsOfOneApi(&ModelUsage::packed_bytes, [](const ModelUsage& model) {
    const bool has_resolver = IsPythonPackage(model.api)
                                  ? model.api != Api::kCompiledModelPython
                                  : model.api == Api::kCpp || model.api == Api::kStatic;
    return has_resolver && model.CanBeReloaded();
  });
  const int64_t packed = SumOver(models, &ModelUsage::packed_bytes);
  // Builtin kernels keep each unpacked kernel in fp32, which is what XNNPACK has packed.
  const int64_t kept = InAllLayers(models, [](const LayerInfo& layer) {
    return layer.is_kernel_unpacked ? layer.packed_bytes.value_or(0) / 10 * 9 : 0;
  });
  if (packed < kLeastSavedBytes || kept > packed / 2) return {};

  Remedy remedy{
      .key = "without_xnnpack",
      .title = "Run on the builtin kernels",
      .is_last_resort = true,
      .models = IndicesOf(models),
      .how = "Build the interpreter without the delegate, and measure again.",
      .cost = "Slower invokes. The kernels' scratch can take back all of the saving, or more."};
  if (models[0]->api == Api::kStatic) {
    remedy.how += " In C++, use BuiltinOpResolverWithoutDefaultDelegates, and add no delegate.";
  } else {
    AddLoad(remedy, models[0]->api, models, {.has_xnnpack = false});
  }

  remedy[Pool::kPacked] = run.ResidentIn(Part::kDelegateSetup) -
                          (run.ResidentIn(Detail::kPackedWeights) - packed) - kept;
  remedy[Pool::kPlans] = run.ResidentIn(Part::kDelegateWorkspace) + run.ResidentIn(Part::kArenas);
  remedy[Pool::kFree] = run.ResidentIn(Part::kAllocatorFree) + 2 * kLeastSavedBytes;
  remedy.anonymous_bytes = remedy.RssBytes();
  remedy.file_pages_bytes = SumOver(models, [](const ModelUsage& model) {
    return model.IsInBuffer() ? 0 : model.Sum([](const LayerInfo& layer) {
      return layer.packed_bytes > 0 && !layer.is_kernel_unpacked ? layer.kernel_bytes : 0;
    });
  });
  remedy.is_bound = true;
  return remedy;
}

}  // namespace tfmon::report::advice
