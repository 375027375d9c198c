// The first screen of a report: four questions, and their answers in plain sentences and small
// tables. The log and the page both show it. Nothing here is escaped.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "report/render/rows/table.h"

namespace tfmon::report::first_screen {

struct Statement {
  enum class Kind : uint8_t { kSentences, kCode, kCommand, kTable };

  std::string text;
  Tone tone = Tone::kPlain;
  Kind kind = Kind::kSentences;  // A command must stay whole, so that it can be copied.
  TextTable table;
  const Fit* history = nullptr;  // In the report. The page draws it in place of the text.
};

struct Answer {
  std::string_view question;
  std::vector<Statement> statements;

  void Say(std::string text, Tone tone = Tone::kPlain) {
    if (!text.empty()) statements.push_back({std::move(text), tone});
  }
  void Quote(std::string text, Statement::Kind kind = Statement::Kind::kCode) {
    if (!text.empty()) statements.push_back({std::move(text), Tone::kFaint, kind});
  }
  void Sketch(const Fit& history, std::string text) {
    if (!text.empty())
      statements.push_back({.text = std::move(text), .tone = Tone::kFaint, .history = &history});
  }
  void Show(TextTable table) {
    if (!table.rows.empty())
      statements.push_back({.kind = Statement::Kind::kTable, .table = std::move(table)});
  }
};

inline constexpr size_t kMostLines = 45;
inline constexpr size_t kMostItems = 5;

// `most_items` limits each list and table, and is at least 1.
std::vector<Answer> AnswersOf(const View& view, size_t most_items = kMostItems);
// What the process did, whether it is a fork, and whether its capture is whole.
Answer IntroductionOf(const Report& report);
// The title, the introduction, the answers and the notes. Lists are cut until all that fits.
void Write(const View& view, Screen& screen);

// The parts of AnswersOf, each in a file of its own.
Answer HowLargeMicrosArenaMustBe(const View& view, size_t most_items);  // Only if one was found.
Answer HowMuchIsNeeded(const View& view, size_t most_items);
Answer WhereItGoes(const View& view, size_t most_items);
Answer WhetherItGrows(const View& view, size_t most_items);
Answer WhatToDo(const View& view, size_t most_items);

// Whether the other processes of the run add anything, as a mere launcher does not.
bool IsOneOfSeveral(const Report& report);
// Anything smaller makes little difference to this run, and is left to the tables below.
int64_t LeastBytesThatMatter(const Report& report);
// "python (pid 12)".
std::string ProcessName(const std::string& program, int pid);
// Turns a clause of tfmon's own into a sentence.
std::string AsSentence(std::string clause);

}  // namespace tfmon::report::first_screen
