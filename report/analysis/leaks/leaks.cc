#include "report/analysis/leaks/leaks.h"

#include <algorithm>
#include <cmath>

#include "report/analysis/leaks/footprint_trend.h"
#include "report/analysis/leaks/leak_findings.h"
#include "report/analysis/leaks/pace.h"
#include "report/model/names.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

using leaks::AccountTrend;
using leaks::FootprintTrend;
using leaks::RunTrends;

// A model's one interpreter is destroyed at any exit, which says nothing of its loads.
std::string TextOf(const Cycles& cycles) {
  const std::string invokes = FormatCountOf(cycles.invokes, "invoke");
  return cycles.interpreters_ended < 2
             ? invokes
             : invokes + " and " + FormatCountOf(cycles.interpreters_ended, "load") + " of a model";
}

bool HasEnough(const Cycles& cycles) {
  return std::max(cycles.invokes, cycles.interpreters_ended) >= kCyclesToJudgeLeaks;
}

// Why a run without a finding does not rule a leak out. Empty if it does.
std::string WhyUnproven(const Report& report) {
  if (report.is_partial) return "the capture is damaged or incomplete";
  if (report.Has(Limitation::kWasPaused))
    return "counting was paused, and only a run without a pause can rule a leak out";
  if ((report.sees_malloc && !report.counts_are_whole) || report.Has(Limitation::kTablesFull))
    return "some blocks were not followed";
  return report.sees_malloc || report.IsWatched() ? "" : "tfmon did not see the program's malloc";
}

// Why its invokes and loads are no basis for a verdict. Empty if they are one.
std::string WhyTooFewCycles(const Report& report) {
  if (std::string reason = WhyOpsAreUnseen(report); !reason.empty()) return reason;
  if (HasEnough(report.cycles)) return "";
  const std::string enough = std::to_string(kCyclesToJudgeLeaks);
  return "there were too few invokes. The run had " + TextOf(report.cycles) +
         ", and a verdict takes " + enough + " invokes or " + enough + " loads";
}

// An op's growth is measured over its own model's cycles. A model that has hardly run can have kept
// little, and the footprint has that too.
std::string RemarkOnRareModels(const Report& report) {
  std::vector<std::string> rare;
  for (size_t model = 0; model < report.models.size(); ++model) {
    const Cycles& cycles = report.models[model].cycles;
    if (cycles.invokes != 0 && !HasEnough(cycles)) rare.push_back(std::to_string(model));
  }
  if (rare.empty()) return "";
  return "; " + (rare.size() == 1 ? "model " + rare[0] : FormatCountOf(std::ssize(rare), "model")) +
         " ran too seldom to be judged alone";
}

LeakVerdict VerdictOfDoubt(const Report& report, const AccountTrend& doubt) {
  const leaks::Trend& trend = doubt.trend;
  const AxisKind axis = doubt.axis->kind;
  const std::string who = doubt.account != nullptr
                              ? DisplayName(report, report.owners[KeeperOf(doubt)])
                              : "the total, with arenas and tensors,";
  const bool is_backlog = trend.outcome == leaks::Trend::Outcome::kBacklog;
  return {.reason = who + " grew by " + FormatBytes(Rounded(trend.bytes)) + " over " +
                    leaks::SpanText(axis, trend.to - trend.from) +
                    (is_backlog ? " and then gave it back, so it may have no bound"
                                : ", which may be a leak or may level off") +
                    "; a run of about " + leaks::SpanText(axis, trend.deciding_span) +
                    " would tell",
          .fit = FitOf(doubt)};
}

LeakVerdict VerdictOfNone(const Report& report, const RunTrends& trends,
                          const FootprintTrend& footprint) {
  LeakVerdict verdict{.answer = Leaks::kNone};
  std::vector<std::string> rates;
  const auto rule_out = [&](double rate, std::optional<int64_t>& figure, const char* unit) {
    if (rate <= 0) return;
    figure = RoundedUp(rate);
    rates.push_back(FormatBytes(*figure) + " per " + unit);
  };
  rule_out(trends.ruled_out_per_invoke, verdict.ruled_out_per_invoke, "invoke");
  rule_out(trends.ruled_out_per_load, verdict.ruled_out_per_interpreter, "load");
  if (rates.empty())
    return {.reason = "the interpreters were alive together, and few were invoked"};
  verdict.reason = "the run had " + TextOf(report.cycles) +
                   ", and would have shown a leak as small as " + Join(rates, " or ");
  if (footprint.axis == AxisKind::kInvokes && footprint.ruled_out > 0) {
    verdict.ruled_out_outside_blocks = RoundedUp(footprint.ruled_out);
    verdict.reason +=
        " (outside the heap, " + FormatBytes(*verdict.ruled_out_outside_blocks) + " per invoke)";
  }
  verdict.reason += RemarkOnRareModels(report);
  return verdict;
}

LeakVerdict VerdictBesidesLeaks(const Report& report, const RunTrends& trends,
                                const FootprintTrend& footprint) {
  if (std::string reason = WhyUnproven(report); !reason.empty()) return {.reason = reason};
  // A process that has no runtime can be judged by time alone.
  const bool has_no_runtime =
      report.IsWatched() || (report.LacksOpsUnhindered() && !report.has_found_runtime);
  const bool goes_by_time = has_no_runtime && (footprint.doubt || footprint.ruled_out > 0);
  if (std::string reason = WhyTooFewCycles(report); !reason.empty() && !goes_by_time) {
    return {.reason = has_no_runtime ? reason + ", and the run was too short to be judged by time"
                                     : reason};
  }
  if (trends.interpreters && trends.is_pool_filling) {
    return {.reason =
                "the interpreters grew to " +
                FormatCount(Rounded(trends.interpreters->series->latest)) +
                " and are still in use, as in a pool that is filling; run on until it is full"};
  }
  std::vector<AccountTrend> backlogs = trends.found;
  std::erase_if(backlogs, [](const AccountTrend& one) {
    return one.trend.outcome != leaks::Trend::Outcome::kBacklog;
  });
  const std::vector<AccountTrend>& doubts = backlogs.empty() ? trends.doubts : backlogs;
  // Blocks that grew and were then freed leave free memory behind, and are the better reason.
  const bool is_left_by_blocks =
      report.footprint.growth_place == GrowthPlace::kFreeMemory && !doubts.empty();
  if (footprint.doubt && !is_left_by_blocks) return *footprint.doubt;
  if (doubts.empty() && goes_by_time) {
    return {Leaks::kNone, "the run took " + FormatSeconds(report.footprint.over_time.span) +
                              ", and would have shown a leak as small as " +
                              FormatBytes(RoundedUp(footprint.ruled_out)) + " a second"};
  }
  if (doubts.empty()) return VerdictOfNone(report, trends, footprint);
  return VerdictOfDoubt(report, *std::max_element(doubts.begin(), doubts.end(),
                                                  [](const AccountTrend& a, const AccountTrend& b) {
                                                    return a.trend.bytes < b.trend.bytes;
                                                  }));
}

std::optional<Fit> FitOfTotal(const Report& report) {
  for (const AxisKind kind : {AxisKind::kInvokes, AxisKind::kLoads}) {
    const TimeSeries& total = report.AxisOf(-1, kind)[Series::kTotal];
    if (total.windows.size() >= kCyclesToJudgeLeaks) return Fit{.axis = kind, .series = total};
  }
  return std::nullopt;
}

}  // namespace

void JudgeLeaks(Report& report) {
  if (report.IsSnapshot()) {
    report.leaks = {
        .reason = "a snapshot has no history. Take another later, and 'tfmon diff' says what grew"};
    return;
  }
  if (report.format_version < 3) {
    report.leaks = {.reason = "this capture has no history, since an older release wrote it"};
    return;
  }
  const RunTrends trends = report.sees_malloc ? leaks::FindRunTrends(report) : RunTrends();
  const FootprintTrend footprint = leaks::FindFootprintTrend(report, trends);
  std::vector<Finding>& findings = report.findings = leaks::FindingsOf(report, trends);
  leaks::SetGrowthOfSites(trends, report.sites);
  if (footprint.leak) leaks::AddLeakOfFootprint(*footprint.leak, findings);
  for (Finding& finding : findings) {
    if (footprint.pinned_share == 0 || finding.heap_bytes_a_second == 0) continue;
    finding.heap_bytes_a_second *= 1 + footprint.pinned_share;
    finding.evidence += " Free memory between them makes the footprint grow " +
                        FormatDecimal(1 + footprint.pinned_share, 1) + " times as fast.";
  }
  leaks::AddPace(report, findings);
  report.leaks = report.leaks_besides_found = VerdictBesidesLeaks(report, trends, footprint);
  if (const auto count = std::ranges::count_if(
          findings, [](const Finding& finding) { return finding.kind->is_leak; }))
    report.leaks = {Leaks::kFound, "found " + FormatCountOf(count, "leak")};
  if (report.leaks.answer != Leaks::kFound && !report.leaks.fit)
    report.leaks.fit = FitOfTotal(report);
}

// A measure has one series, which gets the test of any account. It has no exit, so what it left at
// its end tells a leak from garbage.
LeakVerdict LeakVerdictOf(const Measure& measure) {
  using Outcome = leaks::Trend::Outcome;
  const std::string invokes = FormatCountOf(static_cast<int64_t>(measure.invokes), "invoke");
  if (measure.invokes < kCyclesToJudgeLeaks) {
    const std::string left = FormatBytes(measure.live_bytes) + " was left";
    if (static_cast<double>(measure.live_bytes) < leaks::kFirstUseBytes)
      return {Leaks::kNone,
              left + ", and a first use may keep " + FormatBytes(Rounded(leaks::kFirstUseBytes))};
    return {.reason = left + " after " + invokes + "; it takes " +
                      std::to_string(kCyclesToJudgeLeaks) + " to tell a leak from a first use"};
  }
  const leaks::Trend trend = leaks::FindTrend(TimeSeriesOf(measure.over_invokes, 1),
                                              {leaks::kLeastBytes, leaks::kLeastInvokes});
  if (trend.outcome == Outcome::kLevel)
    return {Leaks::kNone, invokes + " would have shown a leak as small as " +
                              FormatBytes(RoundedUp(trend.ruled_out)) + " per invoke"};
  const bool was_freed = static_cast<double>(measure.heap_bytes) < leaks::kFreedShare * trend.bytes;
  const std::string grew =
      "the heap grew by " + FormatBytes(Rounded(trend.bytes)) + " in " + invokes;
  if (was_freed) return {Leaks::kNone, grew + ", and gave it back"};
  if (trend.outcome == Outcome::kLeak)
    return {Leaks::kFound, FormatAmountInUnits(trend.rate) + " per invoke in " + invokes};
  return {.reason = grew + ", which may be a leak or may level off; about " +
                    FormatCountOf(Rounded(trend.deciding_span), "invoke") + " would tell"};
}

}  // namespace tfmon::report
