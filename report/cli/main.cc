// The tfmon command: finds the subcommand, and runs it.
#include <functional>
#include <string>
#include <vector>

#include "report/cli/commands.h"
#include "report/cli/flags.h"
#include "report/cli/launch.h"
#include "report/cli/mistakes.h"
#include "report/cli/terminal.h"
#include "report/cli/usage.h"
#include "report/strings/units.h"

namespace tfmon::cli {
namespace {

// Removes and returns the program's words, which the parser must not read: they may look like
// tfmon's own flags, and CLI11 would split one such as "[1,2]".
std::vector<std::string> TakeProgram(const CLI::App& app, std::vector<std::string>& words) {
  if (words.empty() || (words[0] != "run" && words[0] != "try")) return {};
  const CLI::App& run = *app.get_subcommand(words[0]);
  size_t end = 1;
  while (end < words.size() && words[end] != "--" && words[end].starts_with('-')) {
    end += AwaitsValue(run, words[end]) ? 2 : 1;
  }
  if (end >= words.size()) return {};
  std::vector<std::string> program(words.begin() + end + (words[end] == "--" ? 1 : 0), words.end());
  words.resize(end);
  return program;
}

int Main(std::vector<std::string> words) {
  CLI::App app("Shows what each op of a TensorFlow Lite or LiteRT program does with memory.",
               "tfmon");
  app.set_version_flag("-V,--version", "tfmon " TFMON_VERSION);
  const CLI::Option* man_page =
      app.add_flag("--man-page")->description("Print the man page, for 'man -l -'");
  app.require_subcommand(0, 1);
  RunOptions run;
  ReportOptions report;
  TopOptions top;
  std::string target;
  InspectOptions inspect;
  DiffOptions diff;
  AdviseOptions advise;
  TryOptions trial;
  CheckOptions check;
  ExportRequest request;
  const std::vector<std::pair<const CLI::App*, std::function<int()>>> commands = {
      {&AddRun(app, run), [&] { return RunProgram(run); }},
      {&AddReport(app, report), [&] { return PrintReport(report); }},
      {&AddTop(app, top), [&] { return ShowTop(top); }},
      {&AddPauseOrResume(app, "pause", "Stop counting new blocks in a running process", target),
       [&] { return SetPaused(target, true); }},
      {&AddPauseOrResume(app, "resume", "Count new blocks again, after a pause", target),
       [&] { return SetPaused(target, false); }},
      {&AddInspect(app, inspect), [&] { return Inspect(inspect); }},
      {&AddDiff(app, diff), [&] { return PrintDiff(diff); }},
      {&AddAdvise(app, advise), [&] { return PrintAdvice(advise); }},
      {&AddTry(app, trial), [&] { return TryRemedies(trial); }},
      {&AddCheck(app, check), [&] { return CheckLimits(check); }},
      {&AddExport(app, request), [&] { return WriteExport(request); }},
      {&Flags(app, "library", "Print the library's path",
              "Example:\n  LD_PRELOAD=$(tfmon library) ./app")
            .app(),
       [] {
         Print(FindLibrary().string() + '\n');
         return kFine;
       }}};
  app.footer(
      "'tfmon COMMAND --help' and 'man tfmon' tell more.\n\nExamples:\n"
      "  tfmon run -- python3 classify.py model.tflite\n"
      "  LD_PRELOAD=$(tfmon library) ./app");

  if (!words.empty() && words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  Choices names;
  for (const auto& command : commands) names.push_back(command.first->get_name());
  const std::string first = words.empty() ? "" : report::Lowered(words[0]);
  const bool has_command = std::ranges::find(names, first) != names.end();
  if (has_command) {
    words[0] = first;
    RefuseMisplacedWords(app, words);
  } else if (!words.empty() && app.get_option_no_throw(words[0]) == nullptr) {
    throw Error(ExplainUnknownCommand(app, words));
  }
  const std::vector<std::string> all_words = words;
  run.command = trial.run.command = TakeProgram(app, words);
  run.own_words = trial.run.own_words = "tfmon " + ShellLine(words);
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    throw Error(has_command ? ExplainParseError(app, all_words, error)
                            : std::string(error.what()) + " (see 'tfmon --help')");
  }
  if (man_page->count() != 0) {
    Print(ManPageOf(app));
    return kFine;
  }
  for (const auto& [command, execute] : commands) {
    if (command->parsed()) return execute();
  }
  throw Error("name a command: " + report::Join(names, ", ") +
              " (to begin, try tfmon run -- PROGRAM)");
}

}  // namespace
}  // namespace tfmon::cli

int main(int argc, char** argv) {
  try {
    return tfmon::cli::Main({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    tfmon::cli::Tell(error.what());
    return tfmon::cli::kCannotAnswer;
  }
}
