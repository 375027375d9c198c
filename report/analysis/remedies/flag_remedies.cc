// The remedies that the library applies by itself, so that they take a flag and no change of code.
#include <algorithm>
#include <map>

#include "report/analysis/remedies/proposals.h"
#include "report/analysis/remedies/remedies.h"
#include "report/analysis/remedies/working_set.h"

namespace tfmon::report::advice {
namespace {

std::string HowToApply(std::string_view key) {
  return "Run it with 'tfmon run " + FlagsToApply(key) +
         "', and add --no-record to keep that on in a product.";
}

bool IsOpenToFlag(const Facts& facts, ApplyKey key) {
  return CanApplyRemedies(facts) && (facts.applied.keys & key) == 0;
}

int64_t DelegatesCopyOf(const LayerInfo& layer) {
  return layer.IsInsideDelegate() ? layer.copy_bytes.value_or(0) : 0;
}

int64_t BufferOf(const ModelUsage& model) {
  return model.IsInBuffer() ? model.info->file_bytes.value_or(model.info->bytes) : 0;
}

// glibc puts a block that it maps singly just after the start of a page, and a header may follow.
int64_t BackableBufferOf(const ModelUsage& model) {
  constexpr int64_t kLargestOffset = 64;
  const bool is_mapped_singly =
      model.info->setup.buffer_offset.value_or(INT64_MAX) <= kLargestOffset;
  const bool is_delegated = std::ranges::any_of(model.layers, &LayerInfo::IsInsideDelegate);
  return is_mapped_singly && is_delegated ? BufferOf(model) : 0;
}

// The most that is still anonymous at one time while the model is loaded: its buffer with its dense
// copies, or else two packed blocks in a row.
int64_t HeldWhileLoading(const ModelUsage& model) {
  int64_t most = BackableBufferOf(model) + model.Sum(DelegatesCopyOf);
  int64_t previous = 0;
  for (const LayerInfo& layer : model.layers) {
    if (const int64_t packed = BackablePackedOf(layer))
      most = std::max(most, std::exchange(previous, packed) + packed);
  }
  return most;
}

int64_t PackedKernelOf(const LayerInfo& layer) {
  return layer.IsInsideDelegate() ? layer.kernel_bytes : 0;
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

}  // namespace

bool CanApplyRemedies(const Facts& facts) {
  const auto is_fatal = [](const auto& met) { return met.first == Obstacle::kUnknownAllocator; };
  return facts.host_allocator == "glibc" && !facts.Has(Limitation::kMallocWrapped) &&
         !facts.Has(Limitation::kControlFlowIntegrity) &&
         std::ranges::none_of(facts.applied.obstacles, is_fatal);
}

std::optional<Remedy> FileBackedWeights(const RunUsage& run) {
  const auto backable_of = [](const ModelUsage& model) {
    return model.SumInAllInterpreters(BackablePackedOf) +
           model.SumInAllInterpreters(DelegatesCopyOf) + BackableBufferOf(model);
  };
  const Models models = run.ModelsWhere(backable_of, [](const ModelUsage&) { return true; });
  if (models.empty() || !IsOpenToFlag(run.facts, kFileBackedWeights)) return {};

  Remedy remedy{
      .key = "file_backed_weights",
      .title = "Back the weights with files",
      .is_flag = true,
      .models = IndicesOf(models),
      .how = HowToApply("file_backed_weights") +
             " DIR is a private folder on a disk. 'tfmon try' measures the saving.",
      .cost = "Files as large as the weights, which are written decrypted, and a slower load."};

  const int64_t packed =
      std::min(InAllLayers(models, BackablePackedOf), run.ResidentIn(Detail::kPackedWeights));
  remedy[Pool::kCopies] = run.ResidentIn(Detail::kWeightCopies);
  remedy[Pool::kModel] = Scaled(run.ResidentIn(Detail::kModelBuffer),
                                SumOver(models, BackableBufferOf), SumOver(run.all, BufferOf));
  remedy.anonymous_bytes = packed + remedy.RssBytes();
  int64_t held_while_loading = 0;
  for (const ModelUsage* model : models) {
    held_while_loading = std::max(held_while_loading, HeldWhileLoading(*model));
    if (!IsReadInSteadyState(run.facts, *model)) continue;
    const int64_t one_copy = model->Sum(BackablePackedOf);
    remedy.file_pages_bytes += one_copy - std::min(model->info->repeated_weight_bytes, one_copy) +
                               (BackableBufferOf(*model) != 0 ? BytesReadByInvokes(*model) : 0);
  }

  // The load can become the peak. It does not if the program grows by as much afterwards, of which
  // the run shows only what the models take.
  const int64_t after_loading = run.ResidentIn(Part::kDelegateWorkspace) +
                                run.ResidentIn(Part::kArenas) +
                                run.ResidentIn(Part::kDynamicTensors);
  const int64_t in_doubt = std::max<int64_t>(held_while_loading - after_loading, 0);
  remedy.is_bound = in_doubt > remedy.anonymous_bytes / 4;
  if (!remedy.is_bound) remedy.anonymous_bytes -= in_doubt / 5 * 3;
  return remedy;
}

// It saves all but the constants that an invoke reads.
std::optional<Remedy> DropModelPages(const RunUsage& run) {
  std::map<std::string_view, FilePages> files;
  for (const ModelUsage& model : run.usages) {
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
  if (models.empty() || !IsOpenToFlag(run.facts, kDropModelPages)) return {};
  std::sort(models.begin(), models.end());

  Remedy remedy{.key = "drop_model_pages",
                .title = "Drop the model's pages as its weights are packed",
                .is_flag = true,
                .models = IndicesOf(models),
                .how = HowToApply("drop_model_pages"),
                .cost = "None, but the kernel could drop these pages itself."};

  remedy[Pool::kModel] = saved;
  remedy.is_bound = is_bound;
  return remedy;
}

Remedy HowToTrimAllocator(const Facts& facts) {
  Remedy remedy{.key = "trim_allocator",
                .title = "Give freed memory back to the kernel",
                .is_flag = IsOpenToFlag(facts, kTrimAllocator),
                .how = "Tune the allocator to give freed pages back sooner.",
                .cost = "Pages that are needed again are faulted in again."};
  if (facts.host_allocator != "glibc") return remedy;
  remedy.how = "Set MALLOC_ARENA_MAX=1 or MALLOC_MMAP_THRESHOLD_=131072, or call malloc_trim(0).";
  if (remedy.is_flag)
    remedy.how += " Or '--apply trim_allocator' trims after each load and each interpreter's end.";
  return remedy;
}

// Only whole pages can go back.
std::optional<Remedy> TrimAllocator(const RunUsage& run) {
  const int64_t bytes = run.ResidentIn(Part::kAllocatorFree);
  if (bytes < run.breakdown.rss_bytes / 20) return {};
  Remedy remedy = HowToTrimAllocator(run.facts);
  remedy.anonymous_bytes = remedy[Pool::kFree] =
      bytes + run.ResidentIn(Part::kAllocatorOverhead) + kLeastSavedBytes / 2;
  remedy.is_bound = true;
  return remedy;
}

}  // namespace tfmon::report::advice
