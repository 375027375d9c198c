#include "report/analysis/remedies/remedies.h"

#include <algorithm>
#include <array>
#include <functional>

#include "report/analysis/remedies/model_usage.h"
#include "report/analysis/remedies/wording.h"

namespace tfmon::report {
namespace {

constexpr int64_t kLeastBytes = 1'000'000;
// Pages of its own that a runtime writes to at its first load, whatever the model.
constexpr int64_t kFirstLoadBytes = 600'000;
// A model that has less than this to give is not worth a change of its own.
constexpr int64_t kLeastBytesInAModel = 100'000;

using advice::Models;
using advice::ModelUsage;

int64_t Scaled(int64_t bytes, int64_t numerator, int64_t denominator) {
  if (denominator <= 0) return 0;
  return ModelUsage::ClampedBytes(static_cast<double>(bytes) * static_cast<double>(numerator) /
                                  static_cast<double>(denominator));
}

template <class BytesOf>
int64_t SumOver(const Models& models, BytesOf bytes_of) {
  int64_t sum = 0;
  for (const ModelUsage* model : models) sum += std::invoke(bytes_of, *model);
  return sum;
}

template <class BytesOf>
int64_t InAllLayers(const Models& models, BytesOf bytes_of) {
  return SumOver(models, [&](const ModelUsage& one) { return one.SumInAllInterpreters(bytes_of); });
}

int64_t PackedKernelOf(const LayerInfo& layer) {
  return layer.IsInsideDelegate() ? layer.kernel_bytes : 0;
}

int64_t IndirectionOf(const LayerInfo& layer) { return layer.indirection_bytes.value_or(0); }

int64_t DenseFloatKernelOf(const LayerInfo& layer) {
  const bool is_dense = layer.name == "FULLY_CONNECTED" && layer.packed_bytes > 0;
  return is_dense && layer.is_kernel_float32 && !layer.is_kernel_unpacked ? layer.kernel_bytes : 0;
}

int64_t WeightCopyOf(const LayerInfo& layer) {
  const bool is_copy =
      layer.is_kernel_unpacked || layer.name == "DEQUANTIZE" || layer.name == "DENSIFY";
  return is_copy ? layer.copy_bytes.value_or(0) : 0;
}

// Planners before LiteRT 2.3 never use a gap at offset 0. Later ones waste a fifth at most.
bool IsOfOldPlanner(const PlanInfo& plan) {
  return plan.kind == ListingKind::kWorkspace && plan.WasteBytes() > plan.FullestBytes() / 2;
}

// Until TensorFlow 2.14 XNNPACK makes its workspace in init, and lacks the options and kernels that
// remedies need.
bool IsOldXnnpack(const Report& report) {
  int64_t in_prepare = 0;
  int64_t planned = 0;
  for (const Owner& owner : report.owners) {
    if (owner.kind == OwnerKind::kDelegate && owner.phase == Phase::kPrepare)
      in_prepare += owner.heap.allocated_bytes;
  }
  for (const PlanInfo& plan : report.plans)
    planned += plan.kind == ListingKind::kWorkspace ? plan.bytes : 0;
  return in_prepare == 0 || in_prepare < planned;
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

// What dropping the pages of one file would save. Its models have no pages of their own.
class FilePages {
 public:
  void Add(const ModelUsage& model) {
    const ModelSetup& setup = model.info->setup;
    // Python's Interpreter maps the file anew each time, and each mapping counts in the RSS.
    const int64_t mappings = std::max<int64_t>(
        Scaled(setup.mapped_bytes + model.info->bytes / 2, 1, model.info->bytes), 1);
    const int64_t copies = model.Has(kFileIsTheModel) ? mappings : 1;
    resident_ = setup.resident_bytes;
    is_safe_ = is_safe_ && !model.Has(kFileWasPatched) && !model.Has(kFileIsWritable) &&
               model.info->is_writable != true;
    models_.push_back(&model);
    for (const LayerInfo& layer : model.layers) {
      const bool is_table = layer.name == "GATHER" || layer.name == "EMBEDDING_LOOKUP";
      if (PackedKernelOf(layer) != 0) {
        read_once_ += Scaled(layer.kernel_bytes, copies, 1);
      } else {
        (is_table ? read_in_part_ : read_again_) += Scaled(layer.weights_bytes, copies, 1);
      }
    }
  }

  // A large table may be all that is resident, since no invoke need read the whole of it.
  bool IsBound() const { return read_in_part_ >= read_once_; }
  int64_t SavedBytes() const {
    const int64_t most = resident_ - read_again_;
    if (!is_safe_ || read_once_ < kLeastBytesInAModel) return 0;
    if (IsBound()) return most;
    return std::max(most - read_in_part_, most >= read_once_ ? read_once_ : 0);
  }
  const Models& models() const { return models_; }

 private:
  Models models_;
  bool is_safe_ = true;
  int64_t resident_ = 0;
  int64_t read_once_ = 0;
  int64_t read_again_ = 0;
  int64_t read_in_part_ = 0;
};

class Advisor {
 public:
  Advisor(const Report& report, const RssBreakdown& breakdown)
      : report_(report),
        breakdown_(breakdown),
        usages_(advice::UsagesOf(report, breakdown)),
        is_old_xnnpack_(IsOldXnnpack(report)),
        packed_(breakdown.ResidentIn(Detail::kPackedWeights)) {
    for (const ModelUsage& usage : usages_) all_.push_back(&usage);
  }

  // The packed weights move to a file. Kernels that XNNPACK finds there are never read.
  std::optional<Remedy> WeightCache() const {
    const Models models = OfOneApi(&ModelUsage::packed_bytes, [](const ModelUsage& model) {
      return CanSetXnnpackOptions(model) && model.Has(kHasWeightCache) && model.CanBeReloaded() &&
             model.api != Api::kCFromPython && !HasExternalWeights(model);
    });
    if (models.empty() || report_.cache_folder.empty()) return {};
    Remedy remedy = advice::WeightCache(report_, models);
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
    }
    if (models[0]->api != Api::kLiteRtPython) return remedy;
    // What parsing maps depends on the page cache, which changes, so a bound cannot count on it.
    if (IsBlurredByTheMove(remedy[Pool::kModel])) {
      remedy.is_bound = true;
      remedy[Pool::kModel] = most_unread;
    }
    return LessTheMove(std::move(remedy), Pool::kModel);
  }

  // Each buffer becomes its layer's scratch, which can raise the fullest step.
  std::optional<Remedy> TransientIndirection() const {
    const Models models = OfOneApi(
        [](const ModelUsage& model) { return model.SumInAllInterpreters(IndirectionOf); },
        [&](const ModelUsage& model) {
          return CanSetXnnpackOptions(model) && (model.Has(kHasWeightCache) || !is_old_xnnpack_);
        });
    if (models.empty()) return {};
    Remedy remedy =
        advice::TransientIndirection(models, breakdown_.ResidentIn(Detail::kWeightCache) != 0);
    remedy.is_bound = std::any_of(report_.plans.begin(), report_.plans.end(), IsOfOldPlanner);
    const int64_t saved = SumOver(models, [&](const ModelUsage& model) {
      int64_t all_moved = 0;
      int64_t fullest_before = 0;
      int64_t fullest_after = 0;
      for (const LayerInfo& layer : model.layers) {
        if (!layer.IsInsideDelegate()) continue;
        const int64_t moved = advice::HasMovableIndirection(layer) ? IndirectionOf(layer) : 0;
        fullest_before = std::max(fullest_before, layer.alive_bytes.value_or(0));
        fullest_after = std::max(fullest_after, layer.alive_bytes.value_or(0) + moved);
        all_moved += moved;
      }
      const int64_t growth = remedy.is_bound ? 0 : fullest_after - fullest_before;
      return ModelUsage::ClampedBytes(static_cast<double>(all_moved - growth) * model.interpreters);
    });
    remedy.anonymous_bytes = remedy[Pool::kIndirection] = Scaled(
        saved, breakdown_.ResidentIn(Detail::kIndirection), InAllLayers(all_, IndirectionOf));
    if (models[0]->api != Api::kLiteRtPython) return remedy;
    return LessTheMove(std::move(remedy), Pool::kIndirection);
  }

  // All but the constants that an invoke reads.
  std::optional<Remedy> DropModelPages() const {
    std::map<std::string_view, FilePages> files;
    for (const ModelUsage& model : usages_) {
      if (model.Has(kFileExists) && !model.Has(kFileIsInMemory)) files[model.info->path].Add(model);
    }
    Models models;
    int64_t saved = 0;
    bool is_bound = false;
    for (const auto& [path, file] : files) {
      if (file.SavedBytes() < kLeastBytesInAModel) continue;
      models.insert(models.end(), file.models().begin(), file.models().end());
      saved += file.SavedBytes();
      is_bound = is_bound || file.IsBound();
    }
    if (models.empty()) return {};
    std::sort(models.begin(), models.end());
    Remedy remedy = advice::DropModelPages(report_, models);
    remedy[Pool::kModel] = saved;
    remedy.is_bound = is_bound;
    return remedy;
  }

  std::optional<Remedy> ModelPath() const {
    const auto buffer_of = [](const ModelUsage& model) {
      return model.IsInBuffer() ? model.info->file_bytes.value_or(model.info->bytes) : 0;
    };
    const Models models = OfOneApi(buffer_of, [](const ModelUsage& model) {
      return model.api != Api::kFramework && model.api != Api::kUnknown;
    });
    if (models.empty()) return {};
    Remedy remedy = advice::ModelPath(models);
    remedy.anonymous_bytes = Scaled(breakdown_.ResidentIn(Detail::kModelBuffer),
                                    SumOver(models, buffer_of), SumOver(all_, buffer_of));
    return remedy;
  }

  // Convolutions are left out: many leave XNNPACK once quantised, with scratch that is unknown.
  std::optional<Remedy> QuantizeWeights() const {
    const auto saved_in = [](const ModelUsage& model) {
      return model.SumInAllInterpreters(DenseFloatKernelOf) / 4 * 3;
    };
    // The quantizer reads only plain files, and a framework's own models cannot be replaced.
    const Models models = Where(saved_in, [](const ModelUsage& model) {
      return model.Has(kFileExists) ? model.Has(kFileIsTheModel)
                                    : model.api != Api::kFramework && model.api != Api::kUnknown;
    });
    if (models.empty() || is_old_xnnpack_) return {};
    Remedy remedy = advice::QuantizeWeights(models);
    int64_t in_buffers = 0;
    for (const ModelUsage* model : models) {
      remedy[Pool::kPacked] += saved_in(*model);
      remedy[Pool::kModel] += std::min(saved_in(*model), model->resident_bytes / 4 * 3);
      if (model->IsInBuffer()) in_buffers += saved_in(*model);
    }
    in_buffers = std::min(in_buffers, breakdown_.ResidentIn(Detail::kModelBuffer) / 4 * 3);
    remedy[Pool::kModel] += in_buffers;
    remedy.anonymous_bytes = remedy[Pool::kPacked] + in_buffers;
    return remedy;
  }

  // The copies become the file's pages, and the smaller form that was stored is gone.
  std::optional<Remedy> AvoidWeightCopies() const {
    const Models models =
        Where([](const ModelUsage& model) { return model.SumInAllInterpreters(WeightCopyOf); },
              [](const ModelUsage& model) {
                return model.resident_bytes != 0 && !model.Has(kFileIsInMemory);
              });
    Remedy remedy = advice::AvoidWeightCopies(models);
    const int64_t mapped = SumOver(models, &ModelUsage::resident_bytes);
    const int64_t resident =
        breakdown_.ResidentIn(Detail::kWeightCopies) + breakdown_.ResidentIn(Part::kArenas);
    remedy.anonymous_bytes = std::min(InAllLayers(models, WeightCopyOf), resident);
    if (remedy.anonymous_bytes < kLeastBytes) return {};
    remedy[Pool::kModel] = std::min(mapped, InAllLayers(models, [](const LayerInfo& layer) {
                                      return WeightCopyOf(layer) != 0 ? layer.weights_bytes : 0;
                                    }));
    // The size of a sparse kernel's indices, in the file and in the runtime's heap, is not
    // recorded.
    remedy.is_bound = std::any_of(report_.layers.begin(), report_.layers.end(),
                                  [](const LayerInfo& layer) { return layer.is_kernel_sparse; });
    if (!remedy.is_bound) return remedy;
    const int64_t indices = breakdown_.ResidentIn(Part::kRuntime) +
                            breakdown_.ResidentIn(Part::kAllocatorFree) + kLeastBytes;
    remedy[Pool::kModel] = mapped + indices;
    remedy.anonymous_bytes += indices;
    return remedy;
  }

  std::optional<Remedy> NewerRuntime() const {
    std::vector<int64_t> waste(usages_.size());
    int64_t planned = 0;
    for (const PlanInfo& plan : report_.plans) {
      if (plan.kind != ListingKind::kWorkspace) continue;
      planned += plan.bytes;
      if (const int model = report_.owners[plan.owner].model; model >= 0 && IsOfOldPlanner(plan))
        waste[model] += plan.WasteBytes() - plan.FullestBytes() / 10;
    }
    const auto waste_of = [&](const ModelUsage& model) { return waste[model.index]; };
    const Models models =
        OfOneApi(waste_of, [&](const ModelUsage& model) { return CanChangeRuntime(model); });
    if (models.empty()) return {};
    Remedy remedy = advice::NewerRuntime(models);
    remedy[Pool::kPlans] =
        Scaled(SumOver(models, waste_of), breakdown_.ResidentIn(Detail::kWorkspace), planned);
    // Nor do later ones keep fp16 kernels expanded.
    const int64_t expanded = InAllLayers(models, [](const LayerInfo& layer) {
      const int64_t bytes = layer.is_kernel_float16 ? layer.copy_bytes.value_or(0) : 0;
      // A sparse one is kept dense, in fp16.
      return layer.is_kernel_sparse
                 ? std::max<int64_t>(bytes - layer.packed_bytes.value_or(0) / 2, 0)
                 : bytes;
    });
    remedy[Pool::kCopies] = std::min(breakdown_.ResidentIn(Detail::kWeightCopies), expanded);
    remedy.anonymous_bytes = remedy.RssBytes();
    return remedy;
  }

  // A delegated node is never prepared, so its builtin kernel's scratch is unknown. The C API and
  // CompiledModel's cannot turn a default delegate off.
  std::optional<Remedy> WithoutXnnpack() const {
    const Models models = OfOneApi(&ModelUsage::packed_bytes, [](const ModelUsage& model) {
      const bool has_resolver = advice::IsPythonPackage(model.api)
                                    ? model.api != Api::kCompiledModelPython
                                    : model.api == Api::kCpp || model.api == Api::kStatic;
      return has_resolver && model.CanBeReloaded();
    });
    const int64_t packed = SumOver(models, &ModelUsage::packed_bytes);
    // Builtin kernels keep each unpacked kernel in fp32, which is what XNNPACK has packed.
    const int64_t kept = InAllLayers(models, [](const LayerInfo& layer) {
      return layer.is_kernel_unpacked ? layer.packed_bytes.value_or(0) / 10 * 9 : 0;
    });
    if (packed < kLeastBytes || kept > packed / 2) return {};
    Remedy remedy = advice::WithoutXnnpack(models);
    remedy[Pool::kPacked] = breakdown_.ResidentIn(Part::kDelegateSetup) - (packed_ - packed) - kept;
    remedy[Pool::kPlans] =
        breakdown_.ResidentIn(Part::kDelegateWorkspace) + breakdown_.ResidentIn(Part::kArenas);
    remedy[Pool::kFree] = breakdown_.ResidentIn(Part::kAllocatorFree) + 2 * kLeastBytes;
    remedy.anonymous_bytes = remedy.RssBytes();
    remedy.is_bound = true;
    return remedy;
  }

  std::optional<Remedy> StopPreservingTensors() const {
    Models models = all_;
    std::erase_if(models, [](const ModelUsage* model) { return !model->preserves_tensors; });
    if (models.empty()) return {};
    Remedy remedy = advice::StopPreservingTensors(report_, models);
    // The delegate's partitions change too, and with them what it keeps.
    remedy.anonymous_bytes = remedy[Pool::kPlans] =
        breakdown_.ResidentIn(Part::kArenas) + breakdown_.ResidentIn(Part::kDelegateWorkspace) +
        breakdown_.ResidentIn(Part::kDelegateSetup) - packed_ +
        breakdown_.ResidentIn(Part::kAllocatorFree) + kLeastBytes;
    remedy.is_bound = true;
    return remedy;
  }

  // Only whole pages can go back.
  std::optional<Remedy> TrimAllocator() const {
    const int64_t bytes = breakdown_.ResidentIn(Part::kAllocatorFree);
    if (bytes < breakdown_.rss_bytes / 20) return {};
    Remedy remedy = advice::TrimAllocator(report_);
    remedy.anonymous_bytes = remedy[Pool::kFree] =
        bytes + breakdown_.ResidentIn(Part::kAllocatorOverhead) + kLeastBytes / 2;
    remedy.is_bound = true;
    return remedy;
  }

  // A fork would wait for ever for the workers of an interpreter that has several threads.
  std::optional<Remedy> ShareBetweenProcesses() const {
    std::map<int64_t, int64_t> repeated = RepeatedByIdentity(report_.workers);
    const auto repeated_of = [&](const ModelUsage& model) {
      return model.info->identity ? repeated[*model.info->identity] : 0;
    };
    const Models models =
        Where(repeated_of, [](const ModelUsage& model) { return model.info->setup.threads == 1; });
    Remedy remedy = advice::ShareBetweenProcesses(models);
    // All that the load made is shared, but the parent gets a workspace that it never uses.
    const int64_t loaded = breakdown_.ResidentIn(Part::kDelegateSetup) +
                           breakdown_.ResidentIn(Detail::kIndirection) +
                           breakdown_.ResidentIn(Part::kRuntime) + kFirstLoadBytes;
    const int64_t packed_in_layers = SumOver(all_, [](const ModelUsage& model) {
      return model.Sum([](const LayerInfo& layer) { return layer.packed_bytes.value_or(0); });
    });
    remedy.anonymous_bytes =
        Scaled(SumOver(models, repeated_of), loaded, std::max(packed_, packed_in_layers)) -
        breakdown_.ResidentIn(Detail::kWorkspace);
    return remedy;
  }

 private:
  // Most of what CompiledModel adds is modules that the program may have imported already. So the
  // saving is known only where it is many times that.
  static constexpr int64_t kMostRssBytes = 12'000'000;
  static bool IsBlurredByTheMove(int64_t saved_bytes) { return saved_bytes < 8 * kMostRssBytes; }

  static std::optional<Remedy> LessTheMove(Remedy remedy, Pool pool) {
    constexpr int64_t kLeastRssBytes = 3'000'000;
    constexpr int64_t kMostAnonymousBytes = 7'000'000;
    if (remedy.anonymous_bytes < kMostAnonymousBytes + kLeastBytes) return {};
    remedy.is_bound = remedy.is_bound || IsBlurredByTheMove(remedy[pool]);
    remedy[pool] =
        std::max<int64_t>(remedy[pool] - (remedy.is_bound ? kLeastRssBytes : kMostRssBytes), 0);
    if (!remedy.is_bound) remedy.anonymous_bytes -= kMostAnonymousBytes;
    return remedy;
  }

  // LiteRT 2.3 has wheels only for 64 bits, and for the Pythons whose frames tfmon can read.
  bool CanChangeRuntime(const ModelUsage& model) const {
    if (!advice::IsPythonPackage(model.api))
      return model.api != Api::kFramework && model.api != Api::kUnknown;
    const bool is_litert =
        model.api == Api::kLiteRtPython || model.api == Api::kCompiledModelPython;
    return report_.pointer_bytes == 8 && !report_.unread_python &&
           (is_litert || model.CanBeReloaded());
  }

  // The models that a remedy works on, and that have enough to give.
  template <class BytesOf, class Predicate>
  Models Where(BytesOf bytes_of, Predicate works_on) const {
    Models models = all_;
    std::erase_if(models, [&](const ModelUsage* model) {
      return std::invoke(bytes_of, *model) < kLeastBytesInAModel || !works_on(*model);
    });
    return models;
  }

  // A remedy's code is for one API, so a program that uses several gets the one with most to give.
  template <class BytesOf, class Predicate>
  Models OfOneApi(BytesOf bytes_of, Predicate works_on) const {
    Models models = Where(bytes_of, works_on);
    std::array<int64_t, static_cast<size_t>(kLastApi) + 1> bytes{};
    for (const ModelUsage* model : models)
      bytes[static_cast<size_t>(model->api)] += std::invoke(bytes_of, *model);
    const auto api = static_cast<Api>(std::max_element(bytes.begin(), bytes.end()) - bytes.begin());
    std::erase_if(models, [&](const ModelUsage* model) { return model->api != api; });
    return models;
  }

  const Report& report_;
  const RssBreakdown& breakdown_;
  std::vector<ModelUsage> usages_;
  Models all_;
  bool is_old_xnnpack_;
  int64_t packed_;
};

bool CanAdviseOn(const Report& report) { return !report.is_partial && report.sees_malloc; }

std::optional<Remedy> IfWorthwhile(std::optional<Remedy> remedy) {
  if (remedy && std::max(remedy->RssBytes(), remedy->anonymous_bytes) < kLeastBytes) return {};
  return remedy;
}

}  // namespace

std::map<int64_t, int64_t> RepeatedByIdentity(const std::vector<Worker>& workers) {
  std::map<int64_t, int64_t> largest;
  std::map<int64_t, int64_t> repeated;
  for (const Worker& worker : workers) {
    if (!worker.is_concurrent) continue;
    for (const auto& [identity, packed] : worker.packed_bytes) {
      repeated[identity] += std::min(packed, largest[identity]);
      largest[identity] = std::max(packed, largest[identity]);
    }
  }
  return repeated;
}

std::optional<Remedy> WeightCacheFor(const Report& report) {
  if (!report.breakdown || !CanAdviseOn(report)) return {};
  return IfWorthwhile(Advisor(report, *report.breakdown).WeightCache());
}

std::vector<Remedy> RemediesOf(const Report& report) {
  if (!report.breakdown || !CanAdviseOn(report)) return {};
  const Advisor advisor(report, *report.breakdown);
  std::vector<Remedy> remedies;
  for (const auto propose :
       {&Advisor::WeightCache, &Advisor::DropModelPages, &Advisor::TransientIndirection,
        &Advisor::ModelPath, &Advisor::QuantizeWeights, &Advisor::AvoidWeightCopies,
        &Advisor::NewerRuntime, &Advisor::WithoutXnnpack, &Advisor::StopPreservingTensors,
        &Advisor::TrimAllocator, &Advisor::ShareBetweenProcesses}) {
    if (std::optional<Remedy> remedy = IfWorthwhile((advisor.*propose)()))
      remedies.push_back(std::move(*remedy));
  }
  std::stable_sort(remedies.begin(), remedies.end(), [](const Remedy& a, const Remedy& b) {
    return std::pair(a.RssBytes(), a.anonymous_bytes) > std::pair(b.RssBytes(), b.anonymous_bytes);
  });
  return remedies;
}

}  // namespace tfmon::report
