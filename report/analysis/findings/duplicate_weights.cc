// The same weights, held once for each interpreter or signature of a model.
#include <algorithm>

#include "report/analysis/leaks/kinds.h"
#include "report/analysis/remedies/remedies.h"
#include "report/model/report.h"
#include "report/strings/units.h"

namespace tfmon::report::findings::duplicate_weights {
namespace {

constexpr int64_t kLeastBytes = 1'000'000;

// A program that swaps models has two for a moment, and goes on with one.
bool IsPassingOverlap(const Report& report, int model) {
  const AxisCourses& invokes = report.AxisOf(model, AxisKind::kInvokes);
  if (report.models[model].weight_copies != 2 || report.format_version < 3) return false;
  const Course& used = invokes[Series::kUsedInterpreters];
  const auto shared = std::count_if(used.windows.begin(), used.windows.end(),
                                    [](const Window& window) { return window.low >= 2; });
  const bool do_both_serve =
      used.windows.empty() ? used.latest >= 2 : shared > std::ssize(used.windows) / 4;
  const auto loads = static_cast<double>(report.models[model].cycles.interpreters_created);
  const double alive = invokes.cycles != 0 ? invokes[Series::kInterpreters].latest : 2;
  return !do_both_serve && alive < loads;
}

bool DoInterpretersPileUp(const Report& report) {
  return std::any_of(report.findings.begin(), report.findings.end(),
                     [](const Finding& finding) { return finding.kind == &leaks::kNotDestroyed; });
}

std::string ThroughTheCache(const std::optional<Remedy>& cache, int model, const char* otherwise) {
  const bool is_offered =
      cache && std::binary_search(cache->models.begin(), cache->models.end(), model);
  return is_offered ? std::string(cache->title) +
                          ", which packs each weight once: 'tfmon advise' shows how."
                    : otherwise;
}

std::vector<Finding> Find(const Report& report) {
  std::vector<Finding> found;
  const std::optional<Remedy> cache = WeightCacheFor(report);
  for (int index = 0; index < std::ssize(report.models); ++index) {
    const ModelInfo& model = report.models[index];
    if (model.duplicate_weight_bytes >= kLeastBytes && model.weight_copies > 1 &&
        !IsPassingOverlap(report, index) && !DoInterpretersPileUp(report)) {
      const bool is_packed = report.owners[model.weights_owner].kind == OwnerKind::kDelegate;
      found.push_back(
          {.bytes = static_cast<double>(model.duplicate_weight_bytes),
           .owner = model.weights_owner,
           .evidence = FormatCountOf(model.weight_copies, "interpreter") +
                       " of one model each held " +
                       FormatBytes(model.duplicate_weight_bytes / (model.weight_copies - 1)) +
                       " of " + (is_packed ? "packed" : "converted") + " weights.",
           .advice = is_packed
                         ? ThroughTheCache(cache, index, "Use fewer interpreters.")
                         : "Use fewer interpreters, or a model whose weights need no converting."});
    }
    if (model.repeated_weight_bytes >= kLeastBytes) {
      found.push_back(
          {.bytes = static_cast<double>(model.repeated_weight_bytes),
           .owner = model.weights_owner,
           .evidence = "Signatures that share weights each packed their own copy (an estimate).",
           .advice = ThroughTheCache(
               cache, index,
               "Use fewer signatures, or a runtime that offers XNNPACK's weight cache.")});
    }
  }
  return found;
}

}  // namespace

extern const FindingKind kKind{
    .key = "duplicate_weights", .title = "Duplicate weights", .find = Find};

}  // namespace tfmon::report::findings::duplicate_weights
