#include "report/analysis/findings/findings.h"

#include <algorithm>
#include <csignal>

#include "report/analysis/leaks/leak_findings.h"
#include "report/analysis/remedies/proposals.h"
#include "report/analysis/remedies/remedies.h"
#include "report/model/names.h"
#include "report/model/report.h"
#include "report/model/sites.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

// Memory that was freed, but that the allocator keeps resident.
std::vector<Finding> FindAllocatorRetention(const Report& report) {
  constexpr int64_t kLeastBytes = 16'000'000;
  const auto [freed_bytes, live_bytes, rss_bytes, interpreters_bytes] = report.retention;
  // Memory that the next interpreter is about to use again is not a fault.
  int64_t working_bytes = 0;
  for (const Owner& owner : report.owners) {
    if (owner.IsOp() || owner.kind == OwnerKind::kSubgraph) working_bytes += PeakOf(owner);
  }
  working_bytes = std::min(working_bytes, report.total.peak_bytes);
  const int64_t needless_bytes =
      freed_bytes - std::max<int64_t>(0, working_bytes - interpreters_bytes);
  // Any allocator keeps some. It matters when it is a good part of the process.
  if ((!report.counts_are_whole && !report.IsSnapshot()) ||
      needless_bytes < std::max({kLeastBytes, rss_bytes / 8, working_bytes / 2})) {
    return {};
  }
  return {{.bytes = static_cast<double>(freed_bytes),
           .is_outside_tflite = true,
           .evidence = "Of " + FormatBytes(rss_bytes) + " resident, about " +
                       FormatBytes(freed_bytes) + " had been freed, and only " +
                       FormatBytes(live_bytes) + " was in live blocks.",
           .advice = advice::HowToTrimAllocator(report).how}};
}

// The fork itself is sound: a model that was loaded before it stays shared.
std::string AdviceAfterFork(const Report& report) {
  return std::string(
             "Models that are loaded before the fork stay shared. Allocate "
             "after it whatever the parent or a worker goes on to change or free.") +
         (report.IsPython() ? " In Python, also call gc.freeze() just before the fork." : "");
}

// Memory that a forked process inherited, and that is now there twice.
std::vector<Finding> FindUnsharedAfterFork(const Report& report) {
  constexpr int64_t kLeastBytes = 16'000'000;
  const int64_t bytes = report.ancestry.unshared_bytes.value_or(0);
  // Any worker writes to some of its pages, such as those of its workspace.
  if (bytes < std::max(kLeastBytes, report.highest.rss_bytes.value_or(0) / 3)) return {};
  return {
      {.bytes = static_cast<double>(bytes),
       .owner = kApplicationOwner,
       .is_outside_tflite = true,
       .evidence = "It inherited " + FormatBytes(report.ancestry.inherited_bytes) +
                   " at the fork. " + FormatBytes(bytes) +
                   " of that became private, as it or its parent wrote to or freed those pages.",
       .advice = AdviceAfterFork(report)}};
}

// An arena or a delegate's workspace that stays large after the input has shrunk.
std::vector<Finding> FindHighWater(const Report& report) {
  constexpr int64_t kLeastBytes = 256'000;
  std::vector<Finding> found;
  for (const Resizes& resizes : report.resizes) {
    for (const HighWater& kept : resizes.kept) {
      const int64_t bytes = kept.arena_bytes + kept.workspace_bytes;
      if (bytes < kLeastBytes) continue;
      std::string evidence = "After the input shrank from " + TextOf(kept.largest_input) + " to " +
                             TextOf(kept.later_input) + ", the arena kept " +
                             FormatBytes(kept.arena_bytes) + " more than it needs";
      const bool has_workspace = kept.workspace_bytes > 0;
      if (has_workspace) evidence += " and the delegate " + FormatBytes(kept.workspace_bytes);
      found.push_back(
          {.bytes = static_cast<double>(bytes),
           .owner = resizes.owner,
           .evidence = evidence + '.',
           .advice =
               std::string(has_workspace ? "Workspaces" : "Arenas") +
               " never shrink: build a new interpreter after a large input, or cap its size."});
    }
  }
  return found;
}

// A program that swaps models has two for a moment, and goes on with one.
bool IsPassingOverlap(const Report& report, int model) {
  const AxisSeries& invokes = report.AxisOf(model, AxisKind::kInvokes);
  if (report.models[model].weight_copies != 2 || report.IsSnapshot()) return false;
  const TimeSeries& used = invokes[Series::kUsedInterpreters];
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
                          ", which keeps each weight once: 'tfmon advise' shows how."
                    : otherwise;
}

// The same weights, held once for each interpreter or signature of a model.
std::vector<Finding> FindDuplicateWeights(const Report& report) {
  constexpr int64_t kLeastBytes = 1'000'000;
  std::vector<Finding> found;
  const std::optional<Remedy> cache = SharingRemedyFor(report);
  for (int index = 0; index < std::ssize(report.models); ++index) {
    const ModelInfo& model = report.models[index];
    const bool is_packed = report.owners[model.weights_owner].kind == OwnerKind::kDelegate;
    // The copies are mappings of one file.
    if (is_packed && report.applied.AreWeightsBacked()) continue;
    if (model.duplicate_weight_bytes >= kLeastBytes && model.weight_copies > 1 &&
        !IsPassingOverlap(report, index) && !DoInterpretersPileUp(report)) {
      found.push_back(
          {.bytes = static_cast<double>(model.duplicate_weight_bytes),
           .owner = model.weights_owner,
           .evidence = "Each of " + FormatCountOf(model.weight_copies, "interpreter") +
                       " of one model held " +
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

// One line that held most of the peak. Any program has a largest line, so it is a finding only if
// memory ran out, or if a much smaller leak would otherwise pass for the program's trouble.
std::vector<Finding> FindLargePeak(const Report& report) {
  constexpr int64_t kLeastBytes = 32'000'000;
  constexpr double kLeastTimesALeak = 4;
  const std::vector<const Site*> sites = ListedSites(report);
  if (sites.empty()) return {};
  const Site& site = *sites[0];
  const int64_t bytes = site.figures.bytes_at_peak;
  const Owner& owner = report.owners[site.owner];
  const bool has_small_leak = std::ranges::any_of(report.findings, [&](const Finding& leak) {
    return leak.kind->is_leak && kLeastTimesALeak * CostOf(leak) < static_cast<double>(bytes);
  });
  const bool has_run_out = report.end.is_out_of_memory == true || report.refused ||
                           (report.ended == Ending::kKilled && site.figures.live_bytes == bytes &&
                            report.end.signal == SIGKILL);
  const bool is_pile = DoInterpretersPileUp(report);
  if (bytes < std::max(kLeastBytes, report.total.peak_bytes / 2) || owner.model >= 0 || is_pile ||
      site.grown_bytes > 0 || site.IsRough() || UntouchedShareOf(report, site) ||
      !(has_small_leak || has_run_out))
    return {};
  return {{.bytes = static_cast<double>(bytes),
           .owner = site.owner,
           .is_outside_tflite = owner.kind != OwnerKind::kRuntime,
           .evidence = site.IsMapped()
                           ? "One site had " + FormatBytes(bytes) + " mapped, beside a peak of " +
                                 FormatBytes(report.total.peak_bytes) + " in live blocks."
                           : std::string("One site held ") + (site.is_estimate ? "about " : "") +
                                 FormatShare(bytes, report.total.peak_bytes) + " of the peak of " +
                                 FormatBytes(report.total.peak_bytes) + '.',
           .advice = "Change that line first: work in smaller batches or in place, use a narrower "
                     "type, or free what it needs no longer.",
           .site = site.frames,
           .command = site.IsPythonsPools() ? CommandForSmallObjects(report) : ""}};
}

struct Detector {
  FindingKind kind;
  std::vector<Finding> (*find)(const Report& report);
};

// A new kind is a function above and a line here.
constexpr auto kDetectors = std::to_array<Detector>({
    {{"large_peak", "Large peak"}, FindLargePeak},
    {{"allocator_retention", "Freed but still resident"}, FindAllocatorRetention},
    {{"unshared_after_fork", "No longer shared since the fork"}, FindUnsharedAfterFork},
    {{"high_water", "Kept after a large input"}, FindHighWater},
    {{"duplicate_weights", "Duplicate weights"}, FindDuplicateWeights},
    {{"steady_state_allocation", "Steady-state allocation", Cycle::kInvoke}, FindSteadyAllocation},
});

}  // namespace

double CostOf(const Finding& finding) {
  if (finding.kind->cycle == Cycle::kNone) return finding.bytes;
  // What is allocated in each invoke and not kept costs only time.
  return finding.fit ? finding.bytes * (finding.fit->to - finding.fit->from) : 0;
}

std::vector<Finding> FindingsOf(const Report& report) {
  if (!report.sees_malloc && !report.IsSnapshot()) return {};
  std::vector<Finding> all;
  for (const auto& [kind, find] : kDetectors) {
    std::vector<Finding> found = find(report);
    std::stable_sort(found.begin(), found.end(),
                     [](const Finding& a, const Finding& b) { return a.bytes > b.bytes; });
    for (Finding& finding : found) all.emplace_back(std::move(finding)).kind = &kind;
  }
  return all;
}

}  // namespace tfmon::report
