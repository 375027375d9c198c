#include "report/analysis/remedies/working_set.h"

#include <algorithm>

namespace tfmon::report {

// The kernels that a delegate has packed are never read again. A table is read in part, so it
// counts as far as it is resident.
int64_t advice::BytesReadByInvokes(const ModelUsage& model) {
  const int64_t whole = ClampedSize(model.info->file_bytes.value_or(model.info->bytes));
  if (model.layers.empty()) return std::min(whole, ClampedSize(model.resident_bytes));
  int64_t constants = 0;
  int64_t tables = 0;
  for (const LayerInfo& layer : model.layers) {
    if (layer.IsInsideDelegate() && layer.kernel_bytes != 0) continue;
    const bool is_table = layer.name == "GATHER" || layer.name == "EMBEDDING_LOOKUP";
    int64_t& sum = is_table ? tables : constants;
    sum = ClampedSize(sum + ClampedSize(layer.weights_bytes));
  }
  if (!model.IsInBuffer()) tables = std::min(tables, ClampedSize(model.resident_bytes));
  return std::min(whole, constants + tables);
}

// A model that ran only while the program started is not read again.
bool advice::IsReadInSteadyState(const Facts& facts, const ModelUsage& model) {
  if (facts.IsSnapshot()) return true;
  const Cycles& cycles = model.info->cycles;
  return cycles.invokes > 1 || (cycles.invokes == 1 && facts.cycles.steady_invokes == 0);
}

PagesRead PagesReadBy(const Facts& facts) {
  PagesRead pages;
  if (!facts.breakdown || (facts.cycles.invokes == 0 && !facts.IsSnapshot())) return pages;
  const advice::RunUsage run(facts, *facts.breakdown);
  int64_t known_resident = 0;
  int64_t in_buffers = 0;
  int64_t packed = 0;
  int64_t backable = 0;
  std::string identities;
  for (const advice::ModelUsage& model : run.usages) {
    known_resident += ClampedSize(model.resident_bytes);
    if (!advice::IsReadInSteadyState(facts, model)) continue;
    const std::string identity = std::to_string(model.info->fingerprint);
    identities += identity + ' ';
    packed += ClampedSize(model.Sum(
        [](const LayerInfo& layer) { return ClampedSize(layer.packed_bytes.value_or(0)); }));
    backable +=
        ClampedSize(model.Sum(advice::BackablePackedOf) - model.info->repeated_weight_bytes);
    const int64_t bytes = advice::BytesReadByInvokes(model);
    if (model.IsInBuffer()) in_buffers += bytes;
    // The footprint already has the pages of a file that the process made on a tmpfs.
    const bool is_in_footprint = model.Has(kFileIsInMemory) && facts.footprint.tmpfs_bytes >= bytes;
    if (!model.IsInBuffer() && !is_in_footprint) pages[identity + ' ' + model.info->path] = bytes;
  }
  // A model that is linked into the program has no file of its own, and nor has one that was seen
  // only through the hooks.
  const int64_t elsewhere =
      ClampedSize(ClampedSize(run.ResidentIn(Part::kModelMappings)) - known_resident);
  pages["in " + facts.program] =
      facts.attached == Route::kHooks ? elsewhere : std::min(elsewhere, in_buffers);
  // Each interpreter maps a cache anew, and its pages count once.
  const int64_t cached = ClampedSize(run.ResidentIn(Detail::kWeightCache));
  pages["cache of " + identities] = packed != 0 ? std::min(cached, packed) : cached;
  // Backed weights are not resident before an invoke reads them, and the breakdown may be earlier.
  if (facts.applied.AreWeightsBacked() && backable != 0)
    pages["cache of " + identities] = std::min(backable, ClampedSize(*facts.applied.backed_bytes));
  return pages;
}

Needs NeedsOf(std::optional<int64_t> footprint_bytes, const PagesRead& pages) {
  if (!footprint_bytes) return {};
  int64_t bytes = *footprint_bytes;
  for (const auto& [file, read] : pages) bytes += read;
  return {footprint_bytes, bytes};
}

}  // namespace tfmon::report
