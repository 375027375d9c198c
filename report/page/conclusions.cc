#include "report/page/conclusions.h"

#include <array>
#include <sstream>

#include "report/export/wording.h"
#include "report/model/names.h"
#include "report/model/sites.h"
#include "report/page/tables.h"
#include "report/render/tables/findings.h"
#include "report/render/tables/first_screen.h"
#include "report/render/tables/sites.h"
#include "report/render/views.h"
#include "report/strings/escape.h"
#include "report/strings/setting_text.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

using first_screen::Statement;

// The style sheet's class for a tone.
const char* ClassOf(Tone tone) {
  constexpr std::array kClasses = {"plain", "strong", "faint", "good", "warning", "bad"};
  return kClasses[static_cast<size_t>(tone)];
}

Json NoticeOf(Tone tone, std::string_view text) {
  return {{"tone", ClassOf(tone)}, {"text", PageText(text, kLongestText)}};
}

// A history as the report's JSON has it, with the slope of its fitted line in words.
Json HistoryOf(const std::optional<Fit>& fit) {
  if (!fit || fit->series.windows.empty()) return {};
  JsonDocument document;
  document.AddMembers(tables::HistoryRow(fit).value_or(Row()));
  Json history = Json::parse(document.Finish());
  if (fit->to > fit->from)
    history["rate"] = FormatAmountInUnits(fit->rate) + " per " + std::string(NameOf(fit->axis));
  return history;
}

// Code is copied from the page, so it keeps its lines and its whole length.
std::string PageCode(const std::string& code) {
  std::string text;
  std::istringstream lines(code);
  for (std::string line; std::getline(lines, line);) text += ForTerminal(line) + '\n';
  return text;
}

// The command of a worker would not start its run again, so only a run's first process has one.
std::string CommandToApply(const Report& report, const Remedy& remedy) {
  const bool is_first = report.ancestry.run && report.ancestry.run->first == report.pid;
  const bool needs_cache = ReadApplyKeys(remedy.key) == kFileBackedWeights;
  return "tfmon run --apply " + std::string(remedy.key) + (needs_cache ? " --cache DIR" : "") +
         " -- \\\n  " +
         (is_first && !report.quoted_command.empty() ? report.quoted_command : "COMMAND");
}

Json JsonOfTable(const TextTable& table) {
  const auto column_of = [](const Column& column) -> Json {
    return {{"heading", column.heading}, {"isText", column.kind == Column::Kind::kText}};
  };
  const auto row_of = [](const std::vector<std::string>& cells) {
    return ListOf(cells, [](const std::string& cell) { return PageText(cell); });
  };
  return {{"columns", ListOf(table.columns, column_of)}, {"rows", ListOf(table.rows, row_of)}};
}

Json JsonOfStatement(const Statement& statement) {
  switch (statement.kind) {
    case Statement::Kind::kTable:
      return {{"kind", "table"}, {"table", JsonOfTable(statement.table)}};
    case Statement::Kind::kCommand:
      return {{"kind", "command"}, {"text", PageCode(statement.text)}};
    default:
      return {{"kind", statement.kind == Statement::Kind::kCode ? "code" : "sentences"},
              {"tone", ClassOf(statement.tone)},
              {"text", PageText(statement.text, kLongestText)},
              {"history", statement.history != nullptr ? HistoryOf(*statement.history) : Json()}};
  }
}

}  // namespace

std::string IntroductionText(const Report& report) {
  std::vector<std::string> texts;
  for (const Statement& statement : first_screen::IntroductionOf(report).statements) {
    if (statement.tone < Tone::kWarning) texts.push_back(statement.text);
  }
  return PageText(Join(texts, " "), kLongestText);
}

Json PageWarnings(const Report& report) {
  Json warnings = Json::array();
  for (const Statement& statement : first_screen::IntroductionOf(report).statements) {
    if (statement.tone >= Tone::kWarning)
      warnings.push_back(NoticeOf(statement.tone, statement.text));
  }
  if (report.ended == Ending::kRunning)
    warnings.push_back(
        NoticeOf(Tone::kWarning, "The process was still running when this page was made."));
  return warnings;
}

Json PageAnswers(const View& view) {
  return ListOf(first_screen::AnswersOf(view), [](const first_screen::Answer& answer) -> Json {
    return {{"question", answer.question},
            {"statements", ListOf(answer.statements, JsonOfStatement)}};
  });
}

Json PageNotes(const Report& report) {
  return ListOf(report.notes, [](const Note& note) { return NoticeOf(Tone::kWarning, note.text); });
}

Json PageFindings(const View& view) {
  constexpr size_t kMostNamedInAFinding = 6;
  const Report& report = view.report;
  const auto site_of = [&](const Finding& finding) {
    return ListOf(tables::LinesOfStack(view, finding.site, kMostNamedInAFinding),
                  [](const std::string& line) { return PageText(line); });
  };
  const auto name = [&](const Finding* finding) {
    Json named = {{"amount", FormatAmountInUnits(finding->bytes)},
                  {"place", PageText(DisplayName(report, *finding))}};
    if (!finding->site.empty())
      named["line"] = PageText(NameSite(report, finding->site, view.options.resolve_frame).Text());
    if (!finding->owner) return named;
    // The finding links to its owner's row, which the page finds by these cells.
    const Owner& owner = report.owners[*finding->owner];
    const auto index = [](int number) { return number < 0 ? Json("") : Json(number); };
    named["owner"] = {{"label", PageText(LabelOf(owner))},
                      {"model", index(owner.model)},
                      {"subgraph", index(owner.subgraph)}};
    return named;
  };
  const auto describe = [&](const std::vector<const Finding*>& alike) -> Json {
    const Finding& first = *alike[0];
    const size_t named = std::min(alike.size(), kMostNamedInAFinding);
    return {{"title", first.kind->title},
            {"cycle", NameOf(first.kind->cycle)},
            {"isLeak", first.kind->is_leak},
            {"isOutsideTflite", first.is_outside_tflite},
            {"evidence", first.evidence},
            {"advice", first.advice},
            {"history", HistoryOf(first.fit)},
            {"site", site_of(first)},
            {"command", PageCode(first.command)},
            {"named", ListOf(std::span(alike).first(named), name)},
            {"unnamed", alike.size() - named}};
  };
  std::vector<size_t> all(report.findings.size());
  std::iota(all.begin(), all.end(), 0);
  return ListOf(tables::findings::GroupAlike(report, all), describe);
}

Json PageRemedies(const Report& report) {
  const auto text_of = [](const std::string& raw) { return PageText(raw, kLongestText); };
  const auto describe = [&](const Remedy& remedy) -> Json {
    const bool needs_command = remedy.is_flag && remedy.code.empty();
    return {{"key", remedy.key},
            {"title", remedy.title},
            {"savings", Json::array({Json::array({"footprint", remedy.footprint_bytes}),
                                     Json::array({"working set", remedy.working_set_bytes}),
                                     Json::array({"RSS", remedy.RssBytes()})})},
            {"isBound", remedy.is_bound},
            {"models", ListOf(ModelLinesOf(report, remedy), text_of)},
            {"how", remedy.how},
            {"code", PageCode(needs_command ? CommandToApply(report, remedy) : remedy.code)},
            {"cost", remedy.cost}};
  };
  return {{"offered", ListOf(report.remedies, describe)},
          {"withheld", WithheldLinesOf(report, {})}};
}

}  // namespace tfmon::report
