#include "report/analysis/leaks/leaks.h"

#include <algorithm>
#include <cmath>

#include "report/analysis/leaks/leak_findings.h"
#include "report/model/names.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

using leaks::AccountTrend;
using leaks::RunTrends;

std::string TextOf(const Cycles& cycles) {
  return FormatCountOf(cycles.invokes, "invoke") + " and " +
         FormatCountOf(cycles.interpreters_ended, "ended interpreter");
}

// Why a run without a finding does not rule a leak out. Empty if it does.
std::string WhyUnproven(const Report& report) {
  if (report.is_partial) return "the capture is damaged or incomplete";
  if (report.Has(Limitation::kWasPaused))
    return "counting was paused, and only a run without a pause can rule a leak out";
  if (!report.counts_are_whole || report.Has(Limitation::kTablesFull))
    return "some blocks were not followed";
  if (std::string reason = WhyOpsAreUnseen(report); !reason.empty()) return reason;
  // An op's growth is measured over its own model's cycles, and the application's over all.
  for (int model = -1; model < std::ssize(report.models); ++model) {
    const Cycles& cycles = report.CyclesOf(model);
    if (model >= 0 && cycles.invokes == 0 && cycles.interpreters_created <= 1) continue;
    if (std::max(cycles.invokes, cycles.interpreters_ended) >= kCyclesToJudgeLeaks) continue;
    return "too few invokes: " + (model < 0 ? "the run" : "model " + std::to_string(model)) +
           " had " + TextOf(cycles) + ", and it takes " + std::to_string(kCyclesToJudgeLeaks) +
           " of either";
  }
  return "";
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

LeakVerdict VerdictOfNone(const Report& report, const RunTrends& trends) {
  LeakVerdict verdict{.answer = Leaks::kNone};
  std::vector<std::string> rates;
  const auto rule_out = [&](double rate, std::optional<int64_t>& figure, const char* unit) {
    if (rate <= 0) return;
    figure = RoundedUp(rate);
    rates.push_back(FormatBytes(*figure) + " per " + unit);
  };
  rule_out(trends.ruled_out_per_invoke, verdict.ruled_out_per_invoke, "invoke");
  rule_out(trends.ruled_out_per_load, verdict.ruled_out_per_interpreter, "interpreter");
  if (rates.empty())
    return {.reason = "the interpreters were alive together, and few were invoked"};
  verdict.reason = "no leak of " + Join(rates, " or ") + ", or more, in " + TextOf(report.cycles);
  return verdict;
}

LeakVerdict VerdictOf(const Report& report, const RunTrends& trends) {
  const auto count = std::count_if(report.findings.begin(), report.findings.end(),
                                   [](const Finding& finding) { return finding.kind->is_leak; });
  if (count != 0) return {Leaks::kFound, "found " + FormatCountOf(count, "leak")};
  if (std::string reason = WhyUnproven(report); !reason.empty()) return {.reason = reason};
  // No finding is a leak, so any trend that was found is a backlog.
  const std::vector<AccountTrend>& doubts = trends.found.empty() ? trends.doubts : trends.found;
  if (doubts.empty()) return VerdictOfNone(report, trends);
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
  if (!report.sees_malloc) {
    report.leaks = {.reason = "tfmon did not see the program's malloc"};
    return;
  }
  if (report.format_version < 3) {
    report.leaks = {.reason = "this capture has no history, since an older release wrote it"};
    return;
  }
  const RunTrends trends = leaks::FindRunTrends(report);
  report.findings = leaks::FindingsOf(report, trends);
  report.leaks = VerdictOf(report, trends);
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
    return {Leaks::kNone, "no leak of " + FormatBytes(RoundedUp(trend.ruled_out)) +
                              " per invoke, or more, in " + invokes};
  const bool was_freed = static_cast<double>(measure.heap_bytes) < leaks::kFreedShare * trend.bytes;
  if (trend.outcome == Outcome::kLeak && (!was_freed || trend.bytes >= leaks::kMostGarbageBytes)) {
    return {Leaks::kFound, FormatAmountInUnits(trend.rate) + " per invoke in " + invokes +
                               (was_freed ? ", kept until the end and then freed" : "")};
  }
  const std::string grew =
      "the heap grew by " + FormatBytes(Rounded(trend.bytes)) + " in " + invokes;
  if (was_freed && trend.bytes < leaks::kFirstUseBytes)
    return {Leaks::kNone, grew + ", and gave it back"};
  return {.reason = grew + ", which may be a leak or may level off; about " +
                    FormatCountOf(Rounded(trend.deciding_span), "invoke") + " would tell"};
}

}  // namespace tfmon::report
