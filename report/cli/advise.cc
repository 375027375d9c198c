// tfmon advise: prints the remedies that apply to a run.
#include <sstream>

#include "report/analysis/remedies/remedies.h"
#include "report/analysis/remedies/withheld.h"
#include "report/cli/commands.h"
#include "report/cli/runs.h"
#include "report/cli/terminal.h"
#include "report/export/wording.h"
#include "report/model/names.h"
#include "report/model/sites.h"
#include "report/render/tables/findings.h"
#include "report/render/views.h"
#include "report/strings/units.h"
#include "report/symbols/symbolizer.h"

namespace tfmon::cli {
namespace {

using report::Remedy;
using report::Report;
using report::Row;
using report::Screen;
using report::Tone;

struct Budget {
  int64_t bytes = 0;
  report::Selection selection;
  int64_t working_set_bytes = 0;  // The run's, once the selection is applied.
  bool is_reached = false;
  std::string doubt;  // Why the run may need more than its figures say.
};

// A saving is measured at the breakdown's moment. It does nothing for a peak that came at another.
bool IsPeakExplained(const Report& report, const report::RssBreakdown& breakdown) {
  const int64_t explained =
      report::ClampedSize(breakdown.anonymous_bytes.value_or(0)) + report.footprint.tmpfs_bytes;
  const int64_t peak = report.needs.footprint_bytes.value_or(0);
  return peak - explained < std::max<int64_t>(peak / 10, 4'000'000);
}

// What is promised must pass `check` afterwards, so the savings need a margin for their error, and
// for the difference between two runs.
Budget PlanBudget(const RunReports& run, const report::RssBreakdown& breakdown,
                  int64_t working_set_bytes, int64_t bytes) {
  Budget budget{
      .bytes = bytes, .working_set_bytes = working_set_bytes, .doubt = WhyMayNeedMore(run, true)};
  if (budget.doubt.empty() && run.lead.ended == report::Ending::kKilled)
    budget.doubt = "the run did not end cleanly, so its peak may have been still to come";
  budget.is_reached = working_set_bytes <= bytes && budget.doubt.empty();
  if (working_set_bytes <= bytes) return budget;
  const int64_t excess = working_set_bytes - bytes;
  const int64_t wanted = excess + excess / 6 + std::max<int64_t>(working_set_bytes / 100, 500'000);
  budget.selection = Select(run.lead.remedies, wanted);
  budget.working_set_bytes -= budget.selection.saved_bytes;
  if (budget.doubt.empty() && !IsPeakExplained(run.lead, breakdown))
    budget.doubt =
        "the footprint was highest at another moment than the one at which the savings were "
        "measured";
  budget.is_reached = budget.selection.saved_bytes >= wanted && budget.doubt.empty();
  return budget;
}

void WriteRemedy(const Report& report, const Remedy& remedy, size_t number, Screen& screen) {
  screen.Heading(std::to_string(number) + ". " + std::string(remedy.title) + " (" +
                 std::string(remedy.key) + ")");
  screen.Paragraph(report::tables::remedies::SavingsOf(remedy, screen.style()), 3, Tone::kGood);
  for (const std::string& line : ModelLinesOf(report, remedy)) screen.Paragraph(line, 3);
  screen.Paragraph(remedy.how, 3);
  std::istringstream code(remedy.code);
  for (std::string line; std::getline(code, line);) screen.Verbatim("       " + line + '\n');
  screen.Paragraph("Cost: " + remedy.cost, 3, Tone::kFaint);
}

void WriteBudget(const Report& report, const Budget& budget, Screen& screen) {
  std::vector<std::string> keys;
  keys.reserve(budget.selection.remedies.size());
  for (const Remedy* remedy : budget.selection.remedies) keys.emplace_back(remedy->key);
  const std::string limit = screen.Bytes(budget.bytes);
  const std::string result = report::Join(keys, " and ") + ", the working set would be about " +
                             screen.Bytes(budget.working_set_bytes) + '.';
  if (budget.is_reached) {
    screen.Paragraph(
        keys.empty() ? (report.run_needs ? "The run is within " : "This one process is within ") +
                           limit + " already."
                     : "The budget of " + limit + " can be reached: with " + result,
        0, Tone::kGood);
  } else {
    screen.Paragraph(
        "No set of remedies is sure to reach " + limit + (keys.empty() ? "." : ": with " + result),
        0, Tone::kBad);
    if (!budget.doubt.empty())
      screen.Paragraph("The figures promise nothing: " + budget.doubt + '.', 0, Tone::kBad);
  }
}

std::string WhyNoRemedy(const Report& report) {
  const bool is_blind =
      (report.IsSnapshot() ? report.Has(Limitation::kHeapUnknown) || !report.KnowsInterpreters()
                           : !report.sees_malloc) ||
      report.attached == Route::kHooks || report.unread_layers > Unread::kOtherDelegate ||
      (report.attached == Route::kNone && !report.LacksOpsUnhindered());
  return is_blind ? "tfmon saw too little of the models to tell which remedies apply."
                  : "No remedy that tfmon knows would save 1 MB or more.";
}

void WriteWhatIsLeft(const Report& report, Screen& screen) {
  const std::vector<std::string> withheld = WithheldLinesOf(report, screen.style());
  if (!withheld.empty()) screen.Heading("Remedies that this program cannot have");
  for (const std::string& line : withheld) screen.Paragraph(line, 3);
  if (report.remedies.empty() && withheld.empty()) screen.Heading(WhyNoRemedy(report));
}

std::string AsText(const Report& report, const std::optional<Budget>& budget,
                   const report::Style& style) {
  Screen screen(style);
  screen.Paragraph(report.program + " (pid " + std::to_string(report.pid) +
                       ") had a footprint of " + style.Bytes(report.needs.footprint_bytes) +
                       ", which the kernel cannot drop, and a working set of " +
                       style.Bytes(report.needs.working_set_bytes) + '.',
                   0, Tone::kStrong);
  for (const report::Note& note : report.notes)
    screen.Paragraph("Note: " + note.text, 0, Tone::kWarning);
  report::Symbolizer symbolizer(report);
  // They come by what they cost, so a large peak stands before a small leak.
  for (const report::Finding& finding : report.findings) {
    if (!finding.kind->is_leak && finding.site.empty()) continue;
    const std::string site = NameSite(report, finding.site, ResolverOf(symbolizer)).Text();
    screen.Paragraph((finding.kind->is_leak ? "No remedy makes up for a leak. "
                                            : "No remedy makes up for this line. ") +
                         HeadlineOf(report, finding) +
                         (finding.site.empty() ? "" : ", at " + site) + '.',
                     0, Tone::kBad);
  }
  if (budget) WriteBudget(report, *budget, screen);
  size_t number = 0;
  for (const Remedy& remedy : report.remedies) {
    const bool is_picked = !budget || !budget->is_reached ||
                           std::count(budget->selection.remedies.begin(),
                                      budget->selection.remedies.end(), &remedy) != 0;
    if (is_picked) WriteRemedy(report, remedy, ++number, screen);
  }
  if (!budget || !budget->is_reached) WriteWhatIsLeft(report, screen);
  return (report.workers.empty()
              ? ""
              : RenderLog(report, {.tables = {"workers"}, .style = style}) + '\n') +
         screen.Take();
}

std::string AsJson(const Report& report, const report::RssBreakdown& breakdown,
                   const std::optional<Budget>& budget) {
  Row document;
  document.Count("pid", report.pid);
  const report::Needs needs = report.run_needs.value_or(report.needs);
  document.Bytes("footprint_bytes", needs.footprint_bytes);
  document.Bytes("working_set_bytes", needs.working_set_bytes);
  document.Bytes("rss_bytes", breakdown.rss_bytes).KnownIf(breakdown.is_rss_known);
  document.Bytes("anonymous_bytes", breakdown.anonymous_bytes);
  std::vector<Row> models(report.models.size());
  for (size_t index = 0; index < models.size(); ++index) {
    models[index].Index("model", static_cast<int64_t>(index));
    models[index].Text("path", report.models[index].path);
    models[index].Text("name", report.models[index].name);
  }
  document.List("models", std::move(models));
  std::vector<Row> remedies;
  remedies.reserve(report.remedies.size());
  for (const Remedy& remedy : report.remedies)
    remedies.push_back(report::tables::remedies::RowOf(remedy));
  document.List("remedies", remedies);
  std::vector<Row> withheld;
  for (const report::WithheldRemedy& remedy : WithheldRemediesOf(report)) {
    Row& item = withheld.emplace_back();
    item.Text("key", remedy.key);
    item.Text("detail", report::NameOf(remedy.detail));
    item.Bytes("bytes", remedy.bytes);
    item.Text("reason", remedy.reason);
  }
  document.List("withheld", std::move(withheld));
  std::optional<Row> row;
  if (budget) {
    std::vector<std::string> keys;
    keys.reserve(budget->selection.remedies.size());
    for (const Remedy* remedy : budget->selection.remedies) keys.emplace_back(remedy->key);
    row.emplace().Bytes("bytes", budget->bytes);
    row->Flag("reached", budget->is_reached);
    row->List("keys", keys);
    row->Bytes("working_set_bytes", budget->working_set_bytes);
    int64_t rss_bytes = breakdown.rss_bytes;
    for (const Remedy* remedy : budget->selection.remedies) rss_bytes -= remedy->RssBytes();
    row->Bytes("rss_bytes", rss_bytes).KnownIf(breakdown.is_rss_known);
  }
  document.Object("budget", row);
  report::JsonDocument json;
  json.AddMembers(document);
  return json.Finish();
}

}  // namespace

int PrintAdvice(const AdviseOptions& options) {
  const Run run = OneRun(options.capture);
  const Report& report = run.processes[run.lead].report;
  if (report.is_partial) throw Error(options.capture + ": the capture is damaged or incomplete");
  if (!report.breakdown) throw Error(options.capture + ": the capture has no reading of the RSS");
  if (report.format_version < 3 || (!report.layers.empty() && !report.has_python)) {
    Tell(
        "this capture does not say how its models were loaded, which older releases did not "
        "record: run the program again for the remedies that depend on it");
  }
  std::optional<Budget> budget;
  if (options.budget) {
    const RunReports reports = ReportsOf(run);
    const std::optional<int64_t> working_set_bytes = reports.needs().working_set_bytes;
    if (report.Has(Limitation::kProcUnreadable) || !working_set_bytes)
      throw Error(options.capture +
                  ": the process could not read /proc, so its working set is unknown");
    budget = PlanBudget(reports, *report.breakdown, *working_set_bytes, *options.budget);
  }
  Print(options.is_json ? AsJson(report, *report.breakdown, budget)
                        : AsText(report, budget, options.style));
  return budget && !budget->is_reached ? kLimitBroken : kFine;
}

}  // namespace tfmon::cli
