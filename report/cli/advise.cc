// tfmon advise: prints the remedies that apply to a run.
#include <span>
#include <sstream>

#include "report/analysis/remedies/remedies.h"
#include "report/cli/commands.h"
#include "report/cli/runs.h"
#include "report/cli/terminal.h"
#include "report/model/names.h"
#include "report/render/tables/findings.h"
#include "report/render/views.h"
#include "report/strings/units.h"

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
  int64_t rss_bytes = 0;  // The RSS once the selection is applied.

  bool IsReached() const { return rss_bytes <= bytes; }
};

// Where the RSS was once well above the breakdown's, the highest RSS has to fit.
int64_t RssToFit(const Report& report, const report::RssBreakdown& breakdown) {
  return report.IsBreakdownBelowPeak() ? report.highest.rss_bytes.value_or(0) : breakdown.rss_bytes;
}

std::string NameOfModel(const Report& report, int index) {
  const report::ModelInfo& model = report.models[index];
  const std::string& name = model.path.empty() ? model.name : model.path;
  return "model " + std::to_string(index) + (name.empty() ? "" : ": " + name);
}

void WriteRemedy(const Report& report, const Remedy& remedy, size_t number, Screen& screen) {
  constexpr size_t kMostNamedModels = 8;
  screen.Heading(std::to_string(number) + ". " + std::string(remedy.title) + " (" +
                 std::string(remedy.key) + ")");
  screen.Paragraph(report::tables::remedies::SavingsOf(remedy, screen.style()), 3, Tone::kGood);
  const size_t named = std::min(remedy.models.size(), kMostNamedModels);
  for (const int model : std::span(remedy.models).first(named))
    screen.Paragraph("For " + NameOfModel(report, model), 3);
  if (named < remedy.models.size())
    screen.Paragraph(report::AndMore(remedy.models.size() - named, "model"), 3);
  screen.Paragraph(remedy.how, 3);
  std::istringstream code(remedy.code);
  for (std::string line; std::getline(code, line);) screen.Verbatim("       " + line + '\n');
  screen.Paragraph("Cost: " + remedy.cost, 3, Tone::kFaint);
}

void WriteBudget(const Budget& budget, Screen& screen) {
  std::vector<std::string> keys;
  keys.reserve(budget.selection.remedies.size());
  for (const Remedy* remedy : budget.selection.remedies) keys.emplace_back(remedy->key);
  const std::string limit = screen.Bytes(budget.bytes);
  const std::string result = report::Join(keys, " and ") + ", the RSS would be about " +
                             screen.Bytes(budget.rss_bytes) + '.';
  if (budget.IsReached()) {
    screen.Paragraph(keys.empty() ? "The run is within " + limit + " already."
                                  : "The budget of " + limit + " can be reached: with " + result,
                     0, Tone::kGood);
  } else {
    screen.Paragraph(
        "No set of remedies is sure to reach " + limit + (keys.empty() ? "." : ": with " + result),
        0, Tone::kBad);
  }
}

std::string AsText(const Report& report, const report::RssBreakdown& breakdown,
                   const std::optional<Budget>& budget, const report::Style& style) {
  Screen screen(style);
  screen.Paragraph(report.program + " (pid " + std::to_string(report.pid) + ") had an RSS of " +
                       style.Bytes(breakdown.rss_bytes) + ", and " +
                       style.Bytes(breakdown.anonymous_bytes) +
                       " of anonymous memory, which the kernel cannot drop.",
                   0, Tone::kStrong);
  for (const report::Note& note : report.notes)
    screen.Paragraph("Note: " + note.text, 0, Tone::kWarning);
  for (const report::Finding& finding : report.findings) {
    if (finding.kind->is_leak)
      screen.Paragraph("No remedy makes up for a leak. " + HeadlineOf(report, finding) + '.', 0,
                       Tone::kBad);
  }
  if (budget) WriteBudget(*budget, screen);
  size_t number = 0;
  for (const Remedy& remedy : report.remedies) {
    const bool is_picked = !budget || !budget->IsReached() ||
                           std::count(budget->selection.remedies.begin(),
                                      budget->selection.remedies.end(), &remedy) != 0;
    if (is_picked) WriteRemedy(report, remedy, ++number, screen);
  }
  if (report.remedies.empty())
    screen.Heading("No remedy that tfmon knows would save 1 MB or more.");
  return (report.workers.empty()
              ? ""
              : RenderLog(report, {.tables = {"workers"}, .style = style}) + '\n') +
         screen.Take();
}

std::string AsJson(const Report& report, const report::RssBreakdown& breakdown,
                   const std::optional<Budget>& budget) {
  Row document;
  document.Count("pid", report.pid);
  document.Bytes("rss_bytes", breakdown.rss_bytes);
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
  std::optional<Row> row;
  if (budget) {
    std::vector<std::string> keys;
    keys.reserve(budget->selection.remedies.size());
    for (const Remedy* remedy : budget->selection.remedies) keys.emplace_back(remedy->key);
    row.emplace().Bytes("bytes", budget->bytes);
    row->Flag("reached", budget->IsReached());
    row->List("keys", keys);
    row->Bytes("rss_bytes", budget->rss_bytes);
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
    if (report.Has(Limitation::kProcUnreadable))
      throw Error(options.capture + ": the process lost /proc, so the RSS to fit is unknown");
    const int64_t rss_bytes = RssToFit(report, *report.breakdown);
    budget = {*options.budget, Select(report.remedies, rss_bytes - *options.budget)};
    budget->rss_bytes = rss_bytes - budget->selection.saved_bytes;
  }
  Print(options.is_json ? AsJson(report, *report.breakdown, budget)
                        : AsText(report, *report.breakdown, budget, options.style));
  return budget && !budget->IsReached() ? kLimitBroken : kFine;
}

}  // namespace tfmon::cli
