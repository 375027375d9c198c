// The kinds of flag that the commands share.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <string>

#include "report/cli/commands.h"
#include "report/cli/terminal.h"
#include "report/cli/values.h"
#include "report/strings/units.h"

namespace tfmon::cli {

template <class Names>
Choices ChoicesOf(const Names& names) {
  return {names.begin(), names.end()};
}

class Flags {
 public:
  // Takes the flag's long name, for errors, and its value.
  using Setter = std::function<void(const std::string& flag, const std::string& text)>;

  Flags(CLI::App& parent, const std::string& name, const std::string& summary,
        const std::string& footer)
      : app_(*parent.add_subcommand(name, summary)->footer(footer)) {}

  CLI::App& app() { return app_; }

  // The last one given wins.
  CLI::Option* Value(const std::string& names, const std::string& type, const std::string& help,
                     const Setter& set) {
    const std::string flag = names.substr(names.find("--"));
    const auto take = [flag, set](const CLI::results_t& texts) {
      for (const std::string& text : texts) set(flag, text);
      return true;
    };
    return app_.add_option(names, take, Wrapped(help))->type_name(type)->take_last();
  }

  // May be repeated, and may have commas.
  CLI::Option* List(const std::string& names, const std::string& type, const std::string& help,
                    const Setter& add) {
    return Value(names, type + ",...", help, add)->delimiter(',')->take_all();
  }

  CLI::Option* Choice(const std::string& names, const std::string& help, const Choices& choices,
                      const std::function<void(size_t)>& set) {
    return Value(names, "WORD", help + ": " + report::Join(choices, ", "),
                 [choices, set](auto& flag, auto& text) { set(ParseChoice(flag, text, choices)); });
  }

  CLI::Option* Switch(const std::string& names, const std::string& help,
                      const std::function<void()>& set) {
    return app_.add_flag_callback(names, set, Wrapped(help));
  }

  void Argument(const std::string& name, const std::string& help, std::string& value) {
    app_.add_option(name, value, Wrapped(help))->type_name("")->required();
  }

  void AddFormat(Format& format) {
    CLI::Option* csv = Switch("--csv", "Print CSV", [&] { format = Format::kCsv; });
    Switch("--json", "Print JSON", [&] { format = Format::kJson; })->excludes(csv);
  }

  void AddStyle(report::Style& style, int descriptor) {
    style = StyleOf(descriptor);
    Choice("--color", "When to use colour", {"auto", "always", "never"}, [&](size_t choice) {
      if (choice != 0) style.has_color = choice == 1;
    });
    Value("--width", "N", "Columns to fit (default: the terminal's, or 100)",
          [&](auto& flag, auto& text) {
            style.width = ParseCount(flag, text, kNarrowestWidth, 10000);
          });
  }

  // `headings` gives the key for each column whose heading is another word.
  void AddSort(report::Query& query, const std::string& help, const Choices& keys,
               const std::map<std::string, std::string>& headings) {
    Value("-s,--sort", "WORD", help + ": " + report::Join(keys, ", "),
          [&query, keys, headings](auto& flag, auto& text) {
            Choices names = keys;
            for (const auto& [heading, key] : headings) names.push_back(heading);
            const std::string name = names[ParseChoice(flag, text, names)];
            query.sort = headings.contains(name) ? headings.at(name) : name;
          });
  }

  void AddView(report::ViewOptions& view) {
    report::Query& query = view.query;
    Choice("-g,--group-by", "Sum ops by", ChoicesOf(report::kGroupingNames),
           [&](size_t grouping) { query.grouping = static_cast<report::Grouping>(grouping); });
    CLI::Option* limit = Value("-n,--limit", "N", "Rows to show", [&](auto& flag, auto& text) {
      view.limit = ParseCount(flag, text, 1);
    });
    Switch("-a,--all", "Show every row", [&] { view.limit = SIZE_MAX; })->excludes(limit);
    List("--op", "TEXT", "Only rows with this in their label, in any case",
         [&](auto& /*flag*/, auto& text) { query.names.push_back(text); });
    List("--phase", "WORD", "Only these phases: init, prepare, invoke, free",
         [&](auto& flag, auto& text) {
           query.phases.push_back(
               static_cast<Phase>(ParseChoice(flag, text, {"init", "prepare", "invoke", "free"})));
         });
    Indices("--model", "Only these models", query.models);
    Indices("--subgraph", "Only these subgraphs", query.subgraphs);
    Indices("--node", "Only these nodes", query.nodes);
    Value("--min-bytes", "SIZE", "Leave out smaller rows",
          [&](auto& flag, auto& text) { query.min_bytes = ParseBytes(flag, text); });
    Switch("--bytes", "Show exact sizes in tables", [&] { view.style.has_exact_bytes = true; });
    AddStyle(view.style, STDOUT_FILENO);
  }

 private:
  // CLI11 indents the lines of a description, but does not break them.
  static std::string Wrapped(std::string help) {
    constexpr size_t kWidth = 50;
    for (size_t start = 0; help.size() - start > kWidth; ++start) {
      start = help.rfind(' ', start + kWidth);
      help[start] = '\n';
    }
    return help;
  }

  void Indices(const std::string& names, const std::string& help, std::vector<int>& indices) {
    List(names, "N", help, [&](auto& flag, auto& text) {
      indices.push_back(static_cast<int>(ParseCount(flag, text)));
    });
  }

  CLI::App& app_;
};

}  // namespace tfmon::cli
