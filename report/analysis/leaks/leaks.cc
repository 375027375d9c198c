#include "report/analysis/leaks/leaks.h"

#include <algorithm>
#include <cmath>

#include "report/analysis/leaks/culprits.h"
#include "report/analysis/leaks/kinds.h"
#include "report/analysis/leaks/wording.h"
#include "report/model/names.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

using leaks::Growth;
using leaks::Survey;

std::string TextOf(const Cycles& cycles) {
  return FormatCountOf(cycles.invokes, "invoke") + " and " +
         FormatCountOf(cycles.interpreters_ended, "ended interpreter");
}

// Why finding nothing would prove nothing; empty if it would.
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

LeakVerdict VerdictOfDoubt(const Report& report, const Growth& doubt) {
  const leaks::Judgement& judgement = doubt.judgement;
  const AxisKind axis = doubt.axis->kind;
  const std::string who = doubt.account != nullptr
                              ? DisplayName(report, report.owners[KeeperOf(doubt)])
                              : "the total, with arenas and tensors,";
  const bool is_backlog = judgement.outcome == leaks::Judgement::Outcome::kBacklog;
  return {.reason = who + " grew by " + FormatBytes(Rounded(judgement.bytes)) + " over " +
                    leaks::SpanText(axis, judgement.to - judgement.from) +
                    (is_backlog ? " and then gave it back, so it may have no bound"
                                : ", which may be a leak or may level off") +
                    "; a run of about " + leaks::SpanText(axis, judgement.deciding_span) +
                    " would tell",
          .fit = FitOf(doubt)};
}

LeakVerdict VerdictOfNone(const Report& report, const Survey& survey) {
  LeakVerdict verdict{.answer = Leaks::kNone};
  std::vector<std::string> rates;
  const auto rule_out = [&](double rate, std::optional<int64_t>& figure, const char* unit) {
    if (rate <= 0) return;
    figure = RoundedUp(rate);
    rates.push_back(FormatBytes(*figure) + " per " + unit);
  };
  rule_out(survey.ruled_out_per_invoke, verdict.ruled_out_per_invoke, "invoke");
  rule_out(survey.ruled_out_per_load, verdict.ruled_out_per_interpreter, "interpreter");
  if (rates.empty())
    return {.reason = "the interpreters were alive together, and few were invoked"};
  verdict.reason = "no leak of " + Join(rates, " or ") + ", or more, in " + TextOf(report.cycles);
  return verdict;
}

LeakVerdict VerdictOf(const Report& report, const Survey& survey) {
  const auto count = std::count_if(report.findings.begin(), report.findings.end(),
                                   [](const Finding& finding) { return finding.kind->is_leak; });
  if (count != 0) return {Leaks::kFound, "found " + FormatCountOf(count, "leak")};
  if (std::string reason = WhyUnproven(report); !reason.empty()) return {.reason = reason};
  // Whatever was found is a backlog.
  const std::vector<Growth>& doubts = survey.found.empty() ? survey.doubts : survey.found;
  if (doubts.empty()) return VerdictOfNone(report, survey);
  return VerdictOfDoubt(
      report, *std::max_element(doubts.begin(), doubts.end(), [](const Growth& a, const Growth& b) {
        return a.judgement.bytes < b.judgement.bytes;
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
  const Survey survey = leaks::SurveyGrowth(report);
  report.findings = leaks::FindingsOf(report, survey);
  const auto order_of = [](const Finding& finding) {
    return std::pair(std::find(leaks::kKinds.begin(), leaks::kKinds.end(), finding.kind),
                     -finding.bytes);
  };
  std::stable_sort(report.findings.begin(), report.findings.end(),
                   [&](const Finding& a, const Finding& b) { return order_of(a) < order_of(b); });
  report.leaks = VerdictOf(report, survey);
  if (report.leaks.answer != Leaks::kFound && !report.leaks.fit)
    report.leaks.fit = FitOfTotal(report);
}

}  // namespace tfmon::report
