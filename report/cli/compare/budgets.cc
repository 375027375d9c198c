#include "report/cli/compare/budgets.h"

#include <algorithm>
#include <array>

#include "report/cli/compare/pairs.h"
#include "report/model/names.h"
#include "report/strings/units.h"

namespace tfmon::cli {
namespace {

using report::FormatBytes;
using report::Needs;
using report::Report;

struct NeedsFigure {
  const char* name;
  std::optional<int64_t> Needs::* bytes;
};
constexpr NeedsFigure kFootprint{"footprint", &Needs::footprint_bytes};
constexpr NeedsFigure kWorkingSet{"working set", &Needs::working_set_bytes};

// Two runs of one program differ by this much, with the layout of their pages.
int64_t NoiseIn(int64_t bytes) { return std::max<int64_t>(bytes / 100, 1'000'000); }

std::vector<std::string> LargestProcesses(const Report& lead) {
  std::vector<std::string> lines;
  for (const report::Worker* worker : report::Ranked(lead.workers, [](const report::Worker& one) {
         return one.is_concurrent ? one.own_bytes.value_or(0) : 0;
       })) {
    if (lines.size() < kMostCulprits)
      lines.push_back(worker->program + " (pid " + std::to_string(worker->pid) +
                      "): " + FormatBytes(worker->own_bytes.value_or(0)));
  }
  return lines;
}

Verdict JudgeLimit(const RunReports& run, const NeedsFigure& figure, int64_t limit) {
  const std::optional<int64_t> bytes = run.needs().*figure.bytes;
  if (!bytes) return {Outcome::kUnjudged, "the capture has no reading of the kernel's figures"};
  const std::string whose = run.lead.run_needs ? "the run's " : "this one process's ";
  Verdict verdict = Compare(whose + figure.name + " of", *bytes, 0, limit);
  verdict.culprits =
      run.lead.workers.empty() ? LargestParts(run.lead, false) : LargestProcesses(run.lead);
  if (const int64_t in_files = *bytes - run.needs().footprint_bytes.value_or(*bytes);
      in_files > NoiseIn(*bytes))
    verdict.culprits.push_back("Pages of files that invokes read: " + FormatBytes(in_files));
  return verdict;
}

// An owner's share of the process's peak depends on when that came, so each owner is compared by
// its own peak. The application's is often in its imports, and its level is taken from the
// breakdown.
std::vector<std::pair<std::string, int64_t>> GrowthByOwner(const Report& before,
                                                           const Report& after) {
  using enum Part;
  const auto growth_in = [&](Part part, int64_t report::BreakdownPart::* bytes) -> int64_t {
    const auto index = static_cast<size_t>(part);
    if (!before.breakdown || !after.breakdown) return 0;
    return report::ClampedSize(after.breakdown->parts[index].*bytes) -
           report::ClampedSize(before.breakdown->parts[index].*bytes);
  };
  std::vector<std::pair<std::string, int64_t>> growth;
  for (const OwnerPair& pair : PairOwners(before, after, {})) {
    int64_t bytes = PeakOf(pair.after) - PeakOf(pair.before);
    if (pair.owner().kind == OwnerKind::kApplication && bytes > 0)
      bytes = std::max(bytes, growth_in(kApplicationHeap, &report::BreakdownPart::reserved_bytes));
    growth.emplace_back(DisplayName(after, pair.owner()), bytes);
  }
  for (const Part part : {kOtherAnonymous, kAllocatorFree, kStacks, kUnexplained}) {
    const int64_t bytes = growth_in(part, &report::BreakdownPart::resident_bytes);
    if (after.breakdown && bytes > NoiseIn(0))
      growth.emplace_back(after.breakdown->parts[static_cast<size_t>(part)].title, bytes);
  }
  growth.emplace_back("Files in a tmpfs",
                      after.footprint.tmpfs_bytes - before.footprint.tmpfs_bytes);
  const auto in_others = [](const Report& lead) {
    return lead.run_needs.value_or(lead.needs).footprint_bytes.value_or(0) -
           lead.needs.footprint_bytes.value_or(0);
  };
  if (const int64_t bytes = in_others(after) - in_others(before); bytes > NoiseIn(0))
    growth.emplace_back("The run's other processes", bytes);
  return growth;
}

std::vector<std::string> WhatGrew(const Report& before, const Report& after) {
  const auto growth = GrowthByOwner(before, after);
  const auto ranked = report::Ranked(growth, [](const auto& one) { return one.second; });
  std::vector<std::string> lines;
  for (const auto* one : ranked) {
    if (lines.size() < kMostCulprits && one->second >= ranked[0]->second / 20)
      lines.push_back(one->first + ": " + FormatBytes(one->second) + " more");
  }
  return lines;
}

Verdict CompareGrowth(const std::string& name, int64_t before, int64_t after, int64_t uncertainty,
                      const AllowedGrowth& allowed, int64_t least_allowed) {
  const double share = static_cast<double>(before) * allowed.percent / 100;
  const int64_t limit = allowed.bytes + static_cast<int64_t>(std::clamp(share, 0.0, 1e18));
  return Compare("the " + name + " was " + FormatBytes(before) + " and is " + FormatBytes(after) +
                     "; a change of",
                 after - before, uncertainty, std::max(limit, least_allowed));
}

// The kernel's figures decide. Blocks are counted exactly, so they decide on a change that is too
// small for those to show, and against a baseline that an older release wrote.
Verdict CompareWithBaseline(const RunReports& run, const RunReports& baseline,
                            const AllowedGrowth& allowed) {
  const Report& before = baseline.lead;
  const Report& after = run.lead;
  const bool are_counted = std::ranges::all_of(std::array{&before, &after}, [](const Report* one) {
    return one->sees_malloc && one->counts_are_whole && !one->was_moving;
  });
  Verdict by_blocks =
      CompareGrowth("peak of live blocks", before.total.peak_bytes, after.total.peak_bytes,
                    before.peak_uncertainty_bytes + after.peak_uncertainty_bytes, allowed, 0);
  if (!before.footprint.is_measured || !after.footprint.is_measured)
    return are_counted
               ? by_blocks
               : Verdict{Outcome::kUnjudged, "a run has neither a footprint nor whole counts"};
  Verdict verdict;
  int64_t noise = 0;
  for (const NeedsFigure& figure : {kWorkingSet, kFootprint}) {
    const int64_t old_bytes = (baseline.needs().*figure.bytes).value_or(0);
    noise = NoiseIn(old_bytes);
    verdict = CompareGrowth(figure.name, old_bytes, (run.needs().*figure.bytes).value_or(0), 0,
                            allowed, noise);
    if (verdict.outcome == Outcome::kBroken) return verdict;
  }
  const int64_t counted_change = after.total.peak_bytes - before.total.peak_bytes;
  const Verdict small_change =
      CompareGrowth("", baseline.needs().footprint_bytes.value_or(0),
                    baseline.needs().footprint_bytes.value_or(0) + counted_change, 0, allowed, 0);
  const bool is_below_noise =
      are_counted && counted_change <= noise && small_change.outcome == Outcome::kBroken;
  return is_below_noise && by_blocks.outcome == Outcome::kBroken ? by_blocks : verdict;
}

Verdict JudgeGrowth(const RunReports& run, const RunReports& baseline,
                    const CheckOptions& options) {
  if (const std::string reason = WhyMayNeedMore(baseline, options.allows_unfinished);
      !reason.empty())
    return {Outcome::kUnjudged, "in the baseline, " + reason};
  Verdict verdict = CompareWithBaseline(run, baseline, options.max_growth);
  // A program that failed before it loaded its model is smaller than any baseline.
  if (verdict.outcome == Outcome::kKept && baseline.lead.cycles.invokes > 0 &&
      run.lead.cycles.invokes == 0)
    return {Outcome::kUnjudged, "the baseline has invokes, and this run has none that tfmon saw"};
  verdict.culprits = WhatGrew(baseline.lead, run.lead);
  return verdict;
}

}  // namespace

std::string WhyMayNeedMore(const RunReports& run, bool allows_unfinished) {
  for (const Report* report : run.all) {
    const std::string who = run.all.size() > 1 ? "pid " + std::to_string(report->pid) : "the run";
    if (report->is_partial) return "the capture is damaged or incomplete";
    if (report->IsSnapshot()) return "a snapshot does not know the peak";
    if (report->end.is_out_of_memory == true || WasKilledAtItsLimit(*report))
      return who + " was killed for want of memory, so it needs more than it got";
    if (report->refused) return who + " was refused a request, so it needs more than it got";
    if (report->Has(Limitation::kProcUnreadable)) return "the readings stopped when /proc was lost";
    // A helper that its parent stops has not been cut short.
    const bool is_helper = report != &run.lead && report->attached == Route::kNone;
    if (is_helper || report->ended == report::Ending::kExit) continue;
    if (report->checkpoint_unix_nanoseconds && !report->IsWatched())
      return "the figures are a checkpoint's, and not the last";
    if (allows_unfinished) continue;
    return who +
           (report->ended == report::Ending::kRunning ? " is still going"
                                                      : " did not end cleanly") +
           " (check --allow-unfinished judges what there is)";
  }
  return "";
}

std::vector<Verdict> JudgeRun(const RunReports& run, const RunReports* baseline,
                              const CheckOptions& options) {
  std::vector<Verdict> verdicts;
  const std::string lack = WhyMayNeedMore(run, options.allows_unfinished);
  const auto add = [&](const char* limit, Verdict verdict) {
    if (!lack.empty() && (verdict.outcome == Outcome::kKept || run.lead.is_partial))
      verdict = {Outcome::kUnjudged, lack};
    if (verdict.outcome != Outcome::kBroken) verdict.culprits.clear();
    verdict.limit = limit;
    verdicts.push_back(std::move(verdict));
  };
  if (options.max_footprint)
    add("--max-footprint", JudgeLimit(run, kFootprint, *options.max_footprint));
  if (options.max_working_set)
    add("--max-working-set", JudgeLimit(run, kWorkingSet, *options.max_working_set));
  if (baseline != nullptr) add("--baseline", JudgeGrowth(run, *baseline, options));
  return verdicts;
}

}  // namespace tfmon::cli
