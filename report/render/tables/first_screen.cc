#include "report/render/tables/first_screen.h"

#include <utility>

#include "report/model/names.h"
#include "report/strings/escape.h"
#include "report/strings/units.h"

namespace tfmon::report::first_screen {
namespace {

std::string TitleOfRun(const Report& report) {
  if (report.Has(Limitation::kFromDump)) return "tfmon: " + report.program + ", a dump of RAM";
  std::string title = "tfmon: " + report.program + " (";
  if (!report.label.empty()) title += report.label + ", ";
  title += "pid " + std::to_string(report.pid) + ") ";
  if (report.IsSnapshot())
    return title + EndingOf(report) + " of " +
           FormatUtc(static_cast<int64_t>(report.started_unix_nanoseconds));
  title += EndingOf(report) + (report.HasCleanedUp() ? " after " : ", last recorded at ");
  return title + FormatSeconds(report.seconds) + (report.is_paused ? ", paused" : "");
}

std::string ActivityOf(const Report& report) {
  if (report.attached == Route::kNone && !report.micro.arenas.empty()) {
    return "It has TFLite Micro, with pointers of " +
           std::to_string(8 * report.micro.arenas[0].stored.pointer_bytes) + " bits.";
  }
  if (report.IsSnapshot()) {
    return (report.KnowsInterpreters() ? "It has " : "It has at least ") +
           FormatCountOf(report.cycles.interpreters_created, "interpreter") + " alive, for " +
           FormatCountOf(std::ssize(report.models), "model") + '.';
  }
  if (report.attached == Route::kNone) return "tfmon saw no TFLite ops in it; the notes say why.";
  std::vector<std::string> deeds;
  // The hooks do not tell models apart.
  if (report.attached == Route::kKernels) {
    int64_t models = 0;
    for (const ModelInfo& model : report.models) models += ClampedSize(model.versions);
    deeds.push_back("loaded " + FormatCountOf(models, "model"));
  }
  if (report.KnowsInterpreters())
    deeds.push_back("built " + FormatCountOf(report.cycles.interpreters_created, "interpreter"));
  return "It " + Join(deeds, ", ") + (deeds.empty() ? "ran " : " and ran ") +
         FormatCountOf(report.cycles.invokes, "invoke") + '.';
}

void WriteStatements(Answer answer, Screen& screen) {
  bool follows_table = false;
  for (Statement& statement : answer.statements) {
    if (std::exchange(follows_table, statement.kind == Statement::Kind::kTable)) screen.Gap();
    switch (statement.kind) {
      case Statement::Kind::kSentences:
        screen.Paragraph(statement.text, 2, statement.tone);
        break;
      case Statement::Kind::kCode:
        screen.Line(statement.text, 6, statement.tone);
        break;
      case Statement::Kind::kCommand:
        screen.Verbatim("      " + ForTerminal(statement.text) + '\n');
        break;
      case Statement::Kind::kTable:
        screen.Table(std::move(statement.table));
        break;
    }
  }
}

std::string TextWith(const View& view, size_t most_items) {
  Screen screen(view.options.style);
  screen.Heading(TitleOfRun(view.report));
  WriteStatements(IntroductionOf(view.report), screen);
  for (Answer& answer : AnswersOf(view, most_items)) {
    screen.Heading(answer.question);
    WriteStatements(std::move(answer), screen);
  }
  if (!view.report.notes.empty()) screen.Gap();
  for (const Note& note : view.report.notes)
    screen.Paragraph("Note: " + note.text, 0, Tone::kWarning);
  return screen.Take();
}

}  // namespace

bool IsOneOfSeveral(const Report& report) {
  const int64_t own = ClampedSize(report.needs.footprint_bytes.value_or(0));
  const int64_t all = ClampedSize(report.run_needs.value_or(Needs{}).footprint_bytes.value_or(0));
  return !report.workers.empty() && all - own > all / 50;
}

int64_t LeastBytesThatMatter(const Report& report) {
  const Needs needs = report.run_needs.value_or(report.needs);
  return ClampedSize(needs.footprint_bytes.value_or(report.total.peak_bytes)) / 20;
}

std::string ProcessName(const std::string& program, int pid) {
  return program + " (pid " + std::to_string(pid) + ')';
}

std::string AsSentence(std::string clause) {
  if (!clause.empty() && clause[0] >= 'a' && clause[0] <= 'z') clause[0] += 'A' - 'a';
  return clause + '.';
}

Answer IntroductionOf(const Report& report) {
  Answer introduction;
  if (report.is_partial)
    introduction.Say("Partial report: the capture is damaged or incomplete.", Tone::kBad);
  std::string text = ActivityOf(report);
  if (report.forked_from != 0) {
    text += " It was forked from pid " + std::to_string(report.forked_from) +
            ", whose counts up to the fork are included.";
  }
  introduction.Say(std::move(text));
  return introduction;
}

std::vector<Answer> AnswersOf(const View& view, size_t most_items) {
  std::vector<Answer> answers;
  if (!view.report.micro.arenas.empty())
    answers.push_back(HowLargeMicrosArenaMustBe(view, most_items));
  if (view.report.Has(Limitation::kFromDump)) return answers;
  for (const auto answer : {HowMuchIsNeeded, WhereItGoes, WhetherItGrows, WhatToDo})
    answers.push_back(answer(view, most_items));
  return answers;
}

void Write(const View& view, Screen& screen) {
  size_t most_items = kMostItems;
  std::string text = TextWith(view, most_items);
  while (most_items > 1 && std::cmp_greater(std::ranges::count(text, '\n'), kMostLines))
    text = TextWith(view, --most_items);
  screen.Gap();
  screen.Verbatim(text);
}

}  // namespace tfmon::report::first_screen
