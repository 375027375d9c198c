// tfmon check: prints the verdict on each limit.
#include <algorithm>
#include <array>

#include "report/cli/commands.h"
#include "report/cli/compare/verdicts.h"
#include "report/cli/runs.h"
#include "report/cli/suggestions.h"
#include "report/cli/terminal.h"
#include "report/render/views.h"
#include "report/strings/screen.h"
#include "report/symbols/symbolizer.h"

namespace tfmon::cli {
namespace {

// Every process can break a limit on its resident memory, or leak. But a launcher, a helper, and a
// parent that only loads a model for its workers need not prove that they keep the limits.
std::vector<std::pair<int, Verdict>> JudgeProcesses(const Run& run, const CheckOptions& options) {
  const auto rank_of = [](const report::Report& report) {
    if (report.attached == Route::kNone) return report.IsWatched() ? 0 : 1;
    return report.cycles.invokes != 0 ? 3 : 2;
  };
  int best = 0;
  for (const Process& process : run.processes) best = std::max(best, rank_of(process.report));
  CheckOptions for_any = options;
  for_any.max_peak.reset();
  for_any.max_invoke_allocations.reset();
  std::vector<std::pair<int, Verdict>> verdicts;
  for (const auto& [path, report] : run.processes) {
    const bool is_main = rank_of(report) == best;
    report::Symbolizer symbolizer(report);
    for (Verdict& verdict : Judge(report, is_main ? options : for_any, ResolverOf(symbolizer))) {
      if (is_main || verdict.outcome == Outcome::kBroken)
        verdicts.emplace_back(report.pid, std::move(verdict));
    }
  }
  return verdicts;
}

}  // namespace

int CheckLimits(const CheckOptions& options) {
  if (!options.max_footprint && !options.max_working_set && !options.max_peak && !options.max_rss &&
      !options.max_anonymous && !options.max_invoke_allocations && !options.forbids_leaks &&
      !options.baseline) {
    throw Error(
        "check needs a limit: --max-footprint, --max-working-set, --max-peak, --max-rss, "
        "--max-anonymous, --max-invoke-allocations, "
        "--no-leaks or --baseline" +
        Try("tfmon check " + ShellWord(options.capture) + " --no-leaks"));
  }
  const Run run = OneRun(options.capture);
  const Run earlier = options.baseline ? OneRun(*options.baseline) : Run();
  const std::optional<RunReports> baseline =
      options.baseline ? std::optional(ReportsOf(earlier)) : std::nullopt;
  const report::Report& lead = run.processes[run.lead].report;
  std::vector<std::pair<int, Verdict>> verdicts = JudgeProcesses(run, options);
  const bool has_several =
      std::ranges::any_of(verdicts, [&](const auto& one) { return one.first != lead.pid; });
  if (has_several) Print(RenderLog(lead, {.tables = {"workers"}, .style = options.style}) + '\n');
  for (Verdict& verdict : JudgeRun(ReportsOf(run), baseline ? &*baseline : nullptr, options))
    verdicts.emplace_back(0, std::move(verdict));

  // By Outcome.
  constexpr std::array kWords = {"PASS ", "FAIL ", "CANNOT JUDGE "};
  constexpr std::array kTones = {report::Tone::kGood, report::Tone::kBad, report::Tone::kWarning};
  report::Screen screen(options.style);
  int status = kFine;
  for (const auto& [pid, verdict] : verdicts) {
    const std::string whose = has_several && pid != 0 ? " in pid " + std::to_string(pid) : "";
    const auto outcome = static_cast<size_t>(verdict.outcome);
    screen.Paragraph(kWords[outcome] + verdict.limit + whose + ": " + verdict.reason, 0,
                     kTones[outcome]);
    for (const std::string& culprit : verdict.culprits) screen.Paragraph(culprit, 4);
    if (verdict.outcome == Outcome::kBroken) status = kLimitBroken;
    if (verdict.outcome == Outcome::kUnjudged && status == kFine) status = kCannotAnswer;
  }
  Print(screen.Take());
  return status;
}

}  // namespace tfmon::cli
