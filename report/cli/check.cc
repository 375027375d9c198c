// tfmon check: prints the verdict on each limit.
#include <algorithm>
#include <array>

#include "report/cli/commands.h"
#include "report/cli/compare/verdicts.h"
#include "report/cli/runs.h"
#include "report/cli/terminal.h"
#include "report/render/views.h"
#include "report/strings/screen.h"

namespace tfmon::cli {
namespace {

// Launchers and shells are left out, and so is a parent that only loads a model for its workers.
std::vector<const report::Report*> ToJudge(const Run& run) {
  const auto rank_of = [](const report::Report& report) {
    return report.cycles.invokes != 0 ? 2 : static_cast<int>(report.attached != Route::kNone);
  };
  int best = 0;
  for (const Process& process : run.processes) best = std::max(best, rank_of(process.report));
  std::vector<const report::Report*> reports;
  for (const auto& [path, report] : run.processes) {
    if (rank_of(report) == best ||
        (report.attached != Route::kNone && report.leaks.answer == report::Leaks::kFound))
      reports.push_back(&report);
  }
  return reports;
}

}  // namespace

int CheckLimits(const CheckOptions& options) {
  if (!options.max_peak && !options.max_rss && !options.max_anonymous &&
      !options.max_invoke_allocations && !options.forbids_leaks && !options.baseline) {
    throw Error(
        "check needs a limit: --max-peak, --max-rss, --max-anonymous, --max-invoke-allocations, "
        "--no-leaks or --baseline");
  }
  const Run run = OneRun(options.capture);
  std::optional<report::Report> baseline;
  if (options.baseline) {
    Run earlier = OneRun(*options.baseline);
    baseline = std::move(earlier.processes[earlier.lead].report);
  }
  const std::vector<const report::Report*> reports = ToJudge(run);
  if (reports.size() > 1)
    Print(
        RenderLog(run.processes[run.lead].report, {.tables = {"workers"}, .style = options.style}) +
        '\n');

  // By Outcome.
  constexpr std::array kWords = {"PASS ", "FAIL ", "CANNOT JUDGE "};
  constexpr std::array kTones = {report::Tone::kGood, report::Tone::kBad, report::Tone::kWarning};
  report::Screen screen(options.style);
  int status = kFine;
  for (const report::Report* report : reports) {
    const std::string whose = reports.size() > 1 ? " in pid " + std::to_string(report->pid) : "";
    for (const Verdict& verdict : Judge(*report, baseline ? &*baseline : nullptr, options)) {
      const auto outcome = static_cast<size_t>(verdict.outcome);
      screen.Paragraph(kWords[outcome] + verdict.limit + whose + ": " + verdict.reason, 0,
                       kTones[outcome]);
      for (const std::string& culprit : verdict.culprits) screen.Paragraph(culprit, 4);
      if (verdict.outcome == Outcome::kBroken) status = kLimitBroken;
      if (verdict.outcome == Outcome::kUnjudged && status == kFine) status = kCannotAnswer;
    }
  }
  Print(screen.Take());
  return status;
}

}  // namespace tfmon::cli
