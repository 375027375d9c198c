#include "report/cli/mistakes.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "report/cli/captures.h"
#include "report/cli/commands.h"
#include "report/render/tables/catalog.h"
#include "report/strings/units.h"

namespace tfmon::cli {
namespace {

using WordList = std::vector<std::string>;

// The command that other profilers call by this word, if there is one.
std::optional<std::string> CommandKnownAs(const std::string& word) {
  static const std::map<std::string, std::string> kCommandSynonyms = {
      {"record", "run"},     {"profile", "run"},    {"start", "run"},       {"exec", "run"},
      {"trace", "run"},      {"show", "report"},    {"view", "report"},     {"print", "report"},
      {"summary", "report"}, {"stats", "report"},   {"analyze", "report"},  {"analyse", "report"},
      {"list", "report"},    {"leaks", "report"},   {"watch", "top"},       {"live", "top"},
      {"monitor", "top"},    {"compare", "diff"},   {"attach", "inspect"},  {"snapshot", "inspect"},
      {"dump", "inspect"},   {"suggest", "advise"}, {"optimize", "advise"}, {"convert", "export"},
      {"stop", "pause"},     {"continue", "resume"}};
  const auto synonym = kCommandSynonyms.find(word);
  if (synonym == kCommandSynonyms.end()) return std::nullopt;
  return synonym->second;
}

bool IsAmong(const std::string& word, const WordList& words) {
  return std::ranges::find(words, word) != words.end();
}

bool IsFlag(const std::string& word) { return word.size() > 1 && word[0] == '-' && word != "--"; }

bool PathExists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

WordList CommandNamesOf(const CLI::App& app) {
  WordList names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  return names;
}

WordList TableNames() {
  WordList names;
  for (const report::TableDefinition* table : report::AllTables()) names.emplace_back(table->name);
  return names;
}

// The command line, with `count` words from `place` on replaced by `text`.
std::string Mended(Words words, size_t place, size_t count, const std::string& text) {
  WordList parts = {"tfmon", ShellLine(words.first(place)), text,
                    ShellLine(words.subspan(place + count))};
  std::erase(parts, "");
  return report::Join(parts, " ");
}

// Where a command's flags and its other arguments stand among the words. A flag's value is in
// neither list.
struct WordPlaces {
  std::vector<size_t> flags;
  std::vector<size_t> arguments;
};

WordPlaces PlacesOfWords(const CLI::App& command, Words words) {
  const bool takes_program = words[0] == "run" || words[0] == "try";
  WordPlaces places;
  bool have_flags_ended = false;
  for (size_t place = 1; place < words.size(); ++place) {
    if (!have_flags_ended && words[place] == "--") {
      have_flags_ended = true;
    } else if (!have_flags_ended && IsFlag(words[place])) {
      places.flags.push_back(place);
      if (AwaitsValue(command, words[place])) ++place;
    } else {
      places.arguments.push_back(place);
      have_flags_ended = have_flags_ended || takes_program;
    }
  }
  return places;
}

bool HasFlag(const CLI::App& command, const std::string& flag) {
  return command.get_option_no_throw(flag) != nullptr;
}

std::optional<size_t> FirstUnknownFlag(const CLI::App& command, Words words,
                                       const WordPlaces& places) {
  for (const size_t place : places.flags) {
    const std::string& word = words[place];
    if (!HasFlag(command, word.substr(0, word[1] == '-' ? word.find('=') : 2))) return place;
  }
  return std::nullopt;
}

std::string SeeHelp(const std::string& command) { return " (see 'tfmon " + command + " --help')"; }

// The export that a word such as "html", "flamegraph" or "run.html" asks for.
std::optional<std::string> ExportNamedBy(const std::string& word) {
  if (IsAmong(word, ExportFormatNames())) return word;
  if (word == "page" || word == "web" || word == "flamegraph" || word.ends_with(".html"))
    return "html";
  if (word.ends_with(".prom")) return "prometheus";
  return std::nullopt;
}

std::string ExportLine(const std::string& format, const std::string& output,
                       const std::string& capture) {
  static const std::map<std::string, std::string> kUsualOutputs = {
      {"html", "memory.html"},     {"xprof", "logs"},        {"perfetto", "trace.json"},
      {"pprof", "memory.pb.gz"},   {"massif", "massif.out"}, {"model-explorer", "nodes.json"},
      {"prometheus", "tfmon.prom"}};
  const auto usual = kUsualOutputs.find(format);
  const std::string path = !output.empty()                ? ShellWord(output)
                           : usual != kUsualOutputs.end() ? usual->second
                                                          : "FILE";
  return "tfmon export --to " + format + " -o " + path + ' ' + capture;
}

// An export's whole command line, from whatever these words say of its format, output and capture.
std::string ExportLineFrom(Words words) {
  std::optional<std::string> format;
  std::string output;
  std::string capture;
  for (size_t place = 1; place < words.size(); ++place) {
    const std::string& word = words[place];
    const std::string& before = words[place - 1];
    const std::string bare = word.substr(std::min(word.find_first_not_of('-'), word.size()));
    const auto named = ExportNamedBy(bare.substr(bare.find('=') + 1));
    if (before == "--to" || !format) format = named;
    if (IsFlag(word) || before == "--every" || before == "--model") continue;
    const bool is_format = named && word.find('.') == std::string::npos;
    if (before == "-o" || before == "--output" || (!is_format && (named || !capture.empty()))) {
      output = word;
    } else if (!is_format) {
      capture = ShellWord(word);
    }
  }
  return ExportLine(format.value_or(ExportNamedBy(words[0]).value_or("html")), output,
                    capture.empty() ? "CAPTURE" : capture);
}

// The mend for the unknown flag at `place`, as Try gives it.
std::string TryForFlag(const CLI::App& app, Words words, size_t place) {
  const CLI::App& command = *app.get_subcommand(words[0]);
  const std::string& word = words[place];
  const size_t equals = std::min(word.find('='), word.size());
  const std::string flag = word.substr(0, equals);
  const std::string name = flag.substr(std::min(flag.find_first_not_of('-'), flag.size()));
  const bool is_value_apart = equals == word.size() && place + 1 < words.size();
  const std::string value =
      is_value_apart ? words[place + 1] : word.substr(std::min(equals + 1, word.size()));
  const size_t with_value = is_value_apart ? 2 : 1;

  const bool names_format = name == "format" || name == "f" || name == "to";
  if (names_format && !value.empty() && HasFlag(command, "--" + value))
    return Try(Mended(words, place, with_value, "--" + value));
  if (ExportNamedBy(name) || (names_format && ExportNamedBy(value))) {
    if (words[0] == "report" || words[0] == "export") return Try(ExportLineFrom(words));
    return " (record the program first, and then try " +
           ExportLine(ExportNamedBy(name).value_or("html"), "", "CAPTURE") + ")";
  }
  if ((name == "pid" || name == "p") && AsPid(value)) {
    return Try(words[0] == "run" ? CommandFor({&value, 1})
                                 : Mended(words, place, with_value, value));
  }
  if (words[0] == "report" && IsAmong(name, TableNames()))
    return Try(Mended(words, place, 1, "--table " + name));
  if (words[0] == "report" && (name == "o" || name == "output") && !value.empty()) {
    return Try(ExportNamedBy(value)
                   ? ExportLineFrom(words)
                   : Mended(words, place, with_value, "") + " > " + ShellWord(value));
  }

  WordList names;
  for (const CLI::Option* option : command.get_options())
    names.insert(names.end(), option->get_lnames().begin(), option->get_lnames().end());
  WordList others = CommandNamesOf(app);
  std::erase_if(
      others, [&](const std::string& other) { return !HasFlag(*app.get_subcommand(other), flag); });
  if (const auto meant = others.empty() ? NearestTo(name, names) : MisspeltAs(name, names))
    return Try(Mended(words, place, 1, ShellWord("--" + *meant + word.substr(equals))));
  if (!others.empty() && flag.starts_with("--"))
    return " (it is a flag of 'tfmon " + report::Join(others, "', 'tfmon ") + "')";
  // Flags such as --max-footprint and --max-rss form a family.
  const std::string family = name.substr(0, name.find('-')) + '-';
  std::erase_if(names, [&](const std::string& other) { return !other.starts_with(family); });
  return names.empty() ? SeeHelp(words[0]) : Try("--" + report::Join(names, " or --"));
}

// A word such as -json, which the parser would read as four letters, or as -j with a value.
bool LacksSecondDash(const CLI::App& command, const std::string& word) {
  return word.size() > 2 && word[1] != '-' &&
         HasFlag(command, '-' + word.substr(0, word.find('=')));
}

// The first example in a command's help.
std::string ExampleOf(const CLI::App& command) {
  const std::string footer = command.get_footer();
  const size_t start = footer.find("  tfmon " + command.get_name());
  if (start == std::string::npos) return SeeHelp(command.get_name());
  return " (for example: " + footer.substr(start + 2, footer.find('\n', start) - start - 2) + ")";
}

// A program's command line, given to a command that reads captures.
void RefuseProgram(Words words, const WordPlaces& places) {
  if (places.arguments.size() < 2) return;
  const Words program = words.subspan(places.arguments[0]);
  const std::optional<std::string> command = CommandFor(program);
  if (!command || !command->starts_with("tfmon run") || !FindInPath(program[0]) ||
      PathExists(program[0] + ".tfmon"))
    return;
  throw Error(words[0] + " reads what 'tfmon run' has recorded, and starts no program (first try " +
              *command + ")");
}

}  // namespace

bool AwaitsValue(const CLI::App& command, const std::string& word) {
  const auto takes_value = [&](const std::string& flag) {
    const CLI::Option* option = command.get_option_no_throw(flag);
    return option != nullptr && option->get_items_expected_min() > 0;
  };
  if (word.starts_with("--")) return takes_value(word);
  for (size_t letter = 1; letter < word.size(); ++letter) {
    if (takes_value({'-', word[letter]})) return letter + 1 == word.size();
  }
  return false;
}

std::string ExplainUnknownCommand(const CLI::App& app, Words words) {
  const WordList names = CommandNamesOf(app);
  const std::string& first = words[0];
  const std::string problem = "'" + first + "' is not a command";
  if (first.starts_with('-')) {
    const std::string late = "the command must come before '" + first + "'";
    const auto end = std::ranges::find(words, "--");
    if (const auto command =
            std::ranges::find_first_of(words.begin(), end, names.begin(), names.end());
        command != end) {
      WordList sorted(words.begin(), words.end());
      const auto place = sorted.begin() + (command - words.begin());
      std::rotate(sorted.begin(), place, place + 1);
      return late + Try("tfmon " + ShellLine(sorted));
    }
    if (words.size() > 1 && (first == "--" || HasFlag(*app.get_subcommand("run"), first)))
      return late + Try(Mended(words, 0, 0, "run"));
    const std::string name = first.substr(std::min(first.find_first_not_of('-'), first.size()));
    if (const auto meant = NearestTo(name, names))
      return problem + Try(Mended(words, 0, 1, *meant));
    if (const auto meant = name == "v" ? "version" : NearestTo(name, WordList{"version", "help"}))
      return "there is no flag " + first + Try("tfmon --" + *meant);
    return "there is no flag " + first + " (see 'tfmon --help')";
  }
  if (first == "version") return problem + Try("tfmon --version");
  if (!PathExists(first)) {
    if (ExportNamedBy(first)) return problem + Try(ExportLineFrom(words));
    if (const auto meant = CommandKnownAs(first)) return problem + Try(Mended(words, 0, 1, *meant));
    if (IsAmong(first, TableNames()) && words.size() > 1)
      return problem + Try(Mended(words, 0, 1, "report --table " + first));
  }
  if (const auto command = CommandFor(words)) return problem + Try(command);
  if (const auto meant = NearestTo(first, names)) return problem + Try(Mended(words, 0, 1, *meant));
  return problem + "; those are " + report::Join(names, ", ");
}

std::string ExplainParseError(const CLI::App& app, Words words, const CLI::ParseError& error) {
  const CLI::App& command = *app.get_subcommand(words[0]);
  const WordPlaces places = PlacesOfWords(command, words);
  if (words[0] != "run" && words[0] != "try") RefuseProgram(words, places);
  if (const std::optional<size_t> place = FirstUnknownFlag(command, words, places)) {
    return words[0] + " has no flag " + words[*place].substr(0, words[*place].find('=')) +
           TryForFlag(app, words, *place);
  }
  const std::string problem = error.what();
  const bool lacks_word = dynamic_cast<const CLI::RequiredError*>(&error) != nullptr;
  const bool has_extra_word = dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr;
  if (words[0] == "export" && (lacks_word || has_extra_word))
    return problem + Try(ExportLineFrom(words));
  if (lacks_word && problem.starts_with("CAPTURE") && CommandFor(WordList{"."}))
    return problem + Try(Mended(words, words.size(), 0, "."));
  if (lacks_word) return problem + ExampleOf(command);
  // A shell's *.tfmon gives every process of a run, which a directory stands for.
  const auto is_capture = [&](size_t place) { return words[place].ends_with(".tfmon"); };
  if (has_extra_word && words[0] != "diff" && places.arguments.size() > 1 &&
      std::ranges::all_of(places.arguments, is_capture) &&
      places.arguments.back() - places.arguments[0] < places.arguments.size()) {
    const std::string folder = std::filesystem::path(words[places.arguments[0]]).parent_path();
    return words[0] + " takes one capture, or a directory" +
           Try(Mended(words, places.arguments[0], places.arguments.size(),
                      folder.empty() ? "." : ShellWord(folder)));
  }
  return problem + SeeHelp(words[0]);
}

void RefuseMisplacedWords(const CLI::App& app, Words words) {
  const CLI::App& command = *app.get_subcommand(words[0]);
  const WordPlaces places = PlacesOfWords(command, words);
  for (const size_t place : places.flags) {
    if (LacksSecondDash(command, words[place])) {
      throw Error(words[0] + " has no flag " + words[place] +
                  Try(Mended(words, place, 1, ShellWord('-' + words[place]))));
    }
  }
  if (words[0] == "report" || words[0] == "diff") RefuseProgram(words, places);
  // After an unknown flag, a table's name may be that flag's value.
  if (words[0] != "report" || places.arguments.size() < 2 ||
      FirstUnknownFlag(command, words, places))
    return;
  for (const size_t place : places.arguments) {
    if (IsAmong(words[place], TableNames()) && !PathExists(words[place])) {
      throw Error("'" + words[place] + "' is a table, not a capture" +
                  Try(Mended(words, place, 0, "--table")));
    }
  }
}

}  // namespace tfmon::cli
