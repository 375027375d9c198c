#include "report/cli/usage.h"

#include <unistd.h>

#include <span>

#include "buffer/file/live_file.h"
#include "report/cli/suggestions.h"
#include "report/cli/terminal.h"
#include "report/render/tables/catalog.h"
#include "report/strings/setting_text.h"
#include "report/strings/units.h"

namespace tfmon::cli {
namespace {

constexpr const char* kTargetHelp = "A running process, or its capture";
constexpr const char* kRunHelp = "A capture, or a directory with those of one run";
constexpr const char* kCaptureHelp = "A capture, or a directory with one that used TFLite";

// One of the usual keys, or the key or the heading of any table's column.
std::string ParseSortKey(const std::string& flag, const std::string& text) {
  Choices keys = ChoicesOf(report::kSortKeys);
  const std::string expected =
      "a column's heading, a column of the CSV, or one of " + report::Join(keys, ", ");
  std::vector<report::Cell> columns = report::ColumnsOf({}).cells;
  std::ranges::copy(report::ColumnsOf({"ops"}, report::Grouping::kType).cells,
                    std::back_inserter(columns));
  for (const report::Cell& column : columns) {
    for (const std::string_view name : {column.key, column.BareHeading()}) {
      const auto is_same = [&](const std::string& key) { return report::IsSameName(key, name); };
      if (!is_same("") && std::ranges::none_of(keys, is_same)) keys.emplace_back(name);
    }
  }
  return keys[ParseChoice(flag, text, keys, expected)];
}

ApplyKeys ParseApplyKeys(const std::string& flag, const std::string& text) {
  if (const auto keys = report::ReadApplyKeys(text); keys && !text.empty()) return *keys;
  const Choices names = ChoicesOf(kApplyKeyNames);
  const std::optional<std::string> meant = NearestTo(text, names);
  throw Error(flag + ": \"" + text + "\" is not all, or a list of " + report::Join(names, ", ") +
              (meant ? Try(flag + ' ' + *meant) : ""));
}

// The path is absolute, since the program may change its directory before it starts another.
std::string ParseCache(const std::string& flag, const std::string& text) {
  std::string folder = report::OutputFolderOf(text);
  if (text.empty() || folder.size() > report::kMaxOutputBytes)
    throw Error(flag + ": give a path shorter than 2,048 bytes");
  return folder;
}

void AddSettings(Flags& flags, std::map<std::string, std::string>& settings) {
  const auto add_choice = [&](const char* flag, const char* name, const char* help,
                              const Choices& choices) {
    flags.Choice(flag, help, choices,
                 [&settings, name, choices](size_t choice) { settings[name] = choices[choice]; });
  };
  flags.Value("-o,--output", "DIR", "Directory for the results (default: this one)",
              [&](auto& /*flag*/, auto& text) { settings["TFMON_OUTPUT"] = text; });
  flags.Value("--live", "DIR",
              "Directory on a tmpfs for the live counts (default: /dev/shm); or off",
              [&](auto& flag, auto& text) {
                if (!IsOff(text) && (!text.starts_with('/') || text.size() > kMaxLiveFolderBytes))
                  throw Error(flag + ": give an absolute path of at most 150 bytes, or off");
                settings["TFMON_LIVE"] = IsOff(text) ? "off" : text;
              });
  flags.Value("--label", "NAME", "Names the process in the report and the exports",
              [&](auto& flag, auto& text) {
                if (report::SettingValue(text).size() > report::kMaxLabelBytes)
                  throw Error(flag + ": a name has at most 255 bytes");
                settings["TFMON_LABEL"] = text;
              });
  flags.Value("--keep", "SIZE", "Remove the program's older results beyond this size; or off",
              [&](auto& flag, auto& text) {
                settings["TFMON_KEEP"] =
                    IsOff(text) ? "off" : std::to_string(ParseBytes(flag, text));
              });
  flags.List("--format", "WORD", "Files beside the capture: table, csv, json, none",
             [&](auto& flag, auto& text) {
               const Choices formats = {"table", "csv", "json", "none"};
               std::string& list = settings["TFMON_FORMAT"];
               list += (list.empty() ? "" : ",") + formats[ParseChoice(flag, text, formats)];
             });
  flags.Value("--stacks", "SIZE", "Record call stacks for blocks from this size (default: off)",
              [&](auto& flag, auto& text) {
                settings["TFMON_STACKS"] =
                    IsOff(text) ? "off" : std::to_string(ParseBytes(flag, text));
              });
  add_choice("--sites", "TFMON_SITES", "Sample the call stacks of what grows", {"on", "off"});
  flags.Switch("--start-paused", "Count nothing until 'tfmon resume'",
               [&] { settings["TFMON_START_PAUSED"] = "1"; });
  add_choice("--attach", "TFMON_ATTACH", "How to find ops", {"auto", "hooks", "off"});
  add_choice("--allocator", "TFMON_ALLOCATOR", "The program's allocator", {"system", "mimalloc"});
  flags.Value("--buffer-events", "N", "Capacity of the event buffer (default: 8192); 0 for none",
              [&](auto& flag, auto& text) {
                const bool has_unit = text.find_first_of("kKmM") != std::string::npos;
                settings["TFMON_BUFFER_EVENTS"] =
                    IsOff(text) ? "0"
                                : std::to_string(has_unit ? ParseBytes(flag, text)
                                                          : ParseCount(flag, text));
              });
  add_choice("--buffer-full", "TFMON_BUFFER_FULL", "When the event buffer is full",
             {"overwrite", "drop", "grow"});
  flags.Value("--event-min-bytes", "SIZE", "Smallest block that gets an event (default: 8K)",
              [&](auto& flag, auto& text) {
                settings["TFMON_EVENT_MIN_BYTES"] = std::to_string(ParseBytes(flag, text));
              });
  flags.Value("--apply", "KEY,...",
              "Remedies to apply: " + report::Join(ChoicesOf(kApplyKeyNames), ", ") + "; or all",
              [&](auto& flag, auto& text) {
                settings["TFMON_APPLY"] = report::ApplyValueOf(ParseApplyKeys(flag, text));
              });
  flags.Value("--cache", "DIR", "Private directory on a disk, for file_backed_weights",
              [&](auto& flag, auto& text) { settings["TFMON_CACHE"] = ParseCache(flag, text); });
  flags.Value("--cache-limit", "SIZE", "The most that the cache may hold (default: 1G)",
              [&](auto& flag, auto& text) {
                settings["TFMON_CACHE_LIMIT"] = std::to_string(ParseBytes(flag, text));
              });
  flags.Switch("--no-record", "Only apply the remedies: count nothing, and write no capture",
               [&] { settings["TFMON_RECORD"] = "off"; });
  add_choice("--log-level", "TFMON_LOG_LEVEL", "The library's messages",
             {"trace", "debug", "info", "notice", "warn", "error", "critical", "off"});
}

}  // namespace

CLI::App& AddRun(CLI::App& app, RunOptions& options) {
  Flags flags(app, "run", "Run a program under tfmon, and print the summary",
              "The options are followed by -- PROGRAM [ARGUMENT...]. The summary goes to\n"
              "stderr, and the exit status is the program's.\n\n"
              "Example:\n  tfmon run -o results -- python3 classify.py model.tflite");
  AddSettings(flags, options.settings);
  for (CLI::Option* option : flags.app().get_options()) {
    if (option != flags.app().get_help_ptr()) option->group(kSettingsGroup);
  }
  flags.Value("--library", "PATH", "The libtfmon.so to preload",
              [&](auto& /*flag*/, auto& text) { options.library = text; });
  flags.Switch("-q,--quiet", "Print no summary", [&] { options.is_quiet = true; });
  flags.Switch("--force",
               "Run a program that cannot be preloaded, for the sake of those that it starts",
               [&] { options.is_forced = true; });
  flags.AddStyle(options.style, STDERR_FILENO);
  return flags.app();
}

CLI::App& AddReport(CLI::App& app, ReportOptions& options) {
  Flags flags(app, "report", "Print the report of a finished, killed or running process",
              "Examples:\n  tfmon report python3.4242.tfmon\n"
              "  tfmon report results --table ops --phase invoke --sort allocations");
  flags.app()
      .add_option("CAPTURE", options.paths, "Captures, directories of them, or pids")
      ->type_name("")
      ->required();
  flags.AddFormat(options.format);
  Choices names;
  for (const report::TableDefinition* table : report::AllTables()) names.emplace_back(table->name);
  flags.List("-t,--table", "WORD", "Only these tables: " + report::Join(names, ", "),
             [&options, names](auto& flag, auto& text) {
               options.view.tables.push_back(names[ParseChoice(flag, text, names)]);
             });
  flags.Value("-s,--sort", "WORD",
              "Sort by a column's heading or key, or by: " +
                  report::Join(ChoicesOf(report::kSortKeys), ", "),
              [&](auto& flag, auto& text) { options.view.query.sort = ParseSortKey(flag, text); });
  flags.AddView(options.view);
  flags.Switch("-r,--reverse", "Reverse the order of rows",
               [&] { options.view.query.is_reversed = true; });
  flags.Switch("--no-symbols", "Leave call sites as module+offset",
               [&] { options.resolves_symbols = false; });
  return flags.app();
}

CLI::App& AddTop(CLI::App& app, TopOptions& options) {
  Flags flags(
      app, "top", "Watch a running process, or a server with its workers",
      "Keys: q quits, s sorts, g groups, p pauses or resumes.\n\nExample:\n  tfmon top 4242");
  flags.Argument("PID", kTargetHelp, options.target);
  flags.Value("-d,--interval", "TIME", "Between frames (default: 1s)",
              [&](auto& flag, auto& text) { options.interval_seconds = ParseSeconds(flag, text); });
  flags.Value("--frames", "N", "Print this many as plain text, and end (default in a pipe: 1)",
              [&](auto& flag, auto& text) { options.frames = ParseCount(flag, text, 1); });
  options.view.query.sort = "live";
  flags.AddSort(options.view.query, "Sort ops by a column's heading, or by",
                ChoicesOf(report::kSortKeys),
                {{"Op", "name"},
                 {"Heap peak", "peak_bytes"},
                 {"Allocs", "allocations"},
                 {"Allocs/s", kByAllocationRate},
                 {"Bytes/s", kByByteRate}});
  flags.AddView(options.view);
  return flags.app();
}

CLI::App& AddPauseOrResume(CLI::App& app, const std::string& name, const char* summary,
                           std::string& target) {
  Flags flags(app, name, summary, "Example:\n  tfmon " + name + " 4242");
  flags.Argument("PID", kTargetHelp, target);
  return flags.app();
}

CLI::App& AddInspect(CLI::App& app, InspectOptions& options) {
  Flags flags(app, "inspect", "Read a process that was started without tfmon, or a core",
              "The process is neither stopped nor changed. The snapshot is an ordinary\n"
              "capture, so 'tfmon diff' of two says what grew.\n\n"
              "Examples:\n  tfmon inspect 4242 -o before.tfmon\n"
              "  tfmon inspect ram.bin --model kws.tflite --address 0x20000000");
  flags.Argument("TARGET", "A process's pid, a core file, or a dump of a board's RAM",
                 options.target);
  CLI::Option* model = flags.Value("--model", "FILE", "The model in TFLite Micro's arena",
                                   [&](auto& /*flag*/, auto& text) { options.model = text; });
  flags
      .Value("--address", "ADDRESS", "Where the dump's first byte was in the board's memory",
             [&](auto& flag, auto& text) { options.address = ParseAddress(flag, text); })
      ->needs(model);
  flags.Value("-o,--output", "FILE", "The capture to write (default: PROGRAM.PID.snapshotN.tfmon)",
              [&](auto& /*flag*/, auto& text) { options.output = text; });
  flags.Switch("--json", "Print JSON", [&] { options.format = Format::kJson; });
  flags.AddStyle(options.style, STDOUT_FILENO);
  return flags.app();
}

CLI::App& AddDiff(CLI::App& app, DiffOptions& options) {
  Flags flags(app, "diff", "Compare two runs by category and op, largest change first",
              "Example:\n  tfmon diff builtin/ xnnpack/ --group-by type");
  flags.Argument("BEFORE", kCaptureHelp, options.before);
  flags.Argument("AFTER", kCaptureHelp, options.after);
  flags.AddFormat(options.format);
  options.view.query.sort = "peak";
  flags.AddSort(options.view.query, "The figure to compare",
                ChoicesOf(std::span(report::kSortKeys).first(report::kComparableSortKeys)),
                {{"Allocs", "allocations"}});
  flags.AddView(options.view);
  return flags.app();
}

CLI::App& AddAdvise(CLI::App& app, AdviseOptions& options) {
  Flags flags(app, "advise", "Say what to change, and what it will save",
              "Exit status: 1 if the remedies cannot reach the budget.\n\n"
              "Example:\n  tfmon advise results --budget 100M");
  flags.Argument("CAPTURE", kRunHelp, options.capture);
  flags.Value("--budget", "SIZE", "Pick remedies that bring the run's working set within this",
              [&](auto& flag, auto& text) { options.budget = ParseBytes(flag, text); });
  flags.Switch("--json", "Print JSON", [&] { options.is_json = true; });
  flags.AddStyle(options.style, STDOUT_FILENO);
  return flags.app();
}

CLI::App& AddTry(CLI::App& app, TryOptions& options) {
  Flags flags(app, "try", "Measure what the remedies of --apply save",
              "The options are followed by -- PROGRAM [ARGUMENT...]. The command is run several\n"
              "times, ten by default, so it must end by itself and be safe to repeat.\n"
              "Exit status: 1 if a remedy changed the models' outputs.\n\n"
              "Example:\n  tfmon try --cache ~/.cache/app -- python3 classify.py model.tflite");
  std::map<std::string, std::string>& settings = options.run.settings;
  flags.Value("--cache", "DIR", "Private directory on a disk, for file_backed_weights",
              [&](auto& flag, auto& text) { settings["TFMON_CACHE"] = ParseCache(flag, text); });
  flags.Value("--cache-limit", "SIZE", "The most that the cache may hold (default: 1G)",
              [&](auto& flag, auto& text) {
                settings["TFMON_CACHE_LIMIT"] = std::to_string(ParseBytes(flag, text));
              });
  flags.Value("--apply", "KEY,...", "The remedies to try (default: all)",
              [&](auto& flag, auto& text) { options.keys = ParseApplyKeys(flag, text); });
  flags.Value("--runs", "N", "Runs of each trial, at least 2 (default: 3)",
              [&](auto& flag, auto& text) { options.runs = ParseCount(flag, text, 2, 1000); });
  flags.Value("--library", "PATH", "The libtfmon.so to preload",
              [&](auto& /*flag*/, auto& text) { options.run.library = text; });
  flags.Switch("--json", "Print JSON", [&] { options.is_json = true; });
  flags.AddStyle(options.style, STDOUT_FILENO);
  return flags.app();
}

CLI::App& AddCheck(CLI::App& app, CheckOptions& options) {
  Flags flags(app, "check", "Hold a run to limits, for CI",
              "Exit status: 0 if every limit was kept, 1 if one was broken, 2 if one could not\n"
              "be judged.\n\n"
              "Example:\n  tfmon check results --max-peak 64M --no-leaks");
  flags.Argument("CAPTURE", kRunHelp, options.capture);
  flags.Value("--max-footprint", "SIZE", "Limit the run's memory that the kernel cannot drop",
              [&](auto& flag, auto& text) { options.max_footprint = ParseBytes(flag, text); });
  flags.Value("--max-working-set", "SIZE", "Limit that, plus the pages that invokes read",
              [&](auto& flag, auto& text) { options.max_working_set = ParseBytes(flag, text); });
  flags.Value("--max-peak", "SIZE", "Limit the peak of heap, arenas and dynamic tensors together",
              [&](auto& flag, auto& text) { options.max_peak = ParseBytes(flag, text); });
  flags.Value("--max-rss", "SIZE", "Limit the highest resident memory",
              [&](auto& flag, auto& text) { options.max_rss = ParseBytes(flag, text); });
  flags.Value("--max-anonymous", "SIZE", "Limit the resident memory that is not a file's",
              [&](auto& flag, auto& text) { options.max_anonymous = ParseBytes(flag, text); });
  flags.Value(
      "--max-invoke-allocations", "N", "Limit the mean per invoke, after each interpreter's first",
      [&](auto& flag, auto& text) { options.max_invoke_allocations = ParseCount(flag, text); });
  CLI::Option* no_leaks = flags.Switch("--no-leaks", "The verdict on leaks must be none",
                                       [&] { options.forbids_leaks = true; });
  flags
      .Value("--ignore-site", "TEXT",
             "Accept a leak that has this in a frame of its site; may be repeated",
             [&](auto& flag, auto& text) {
               if (text.empty()) throw Error(flag + " needs some text, such as app.py:14");
               options.ignored_sites.push_back(text);
             })
      ->take_all()
      ->needs(no_leaks);
  CLI::Option* baseline = flags.Value(
      "--baseline", "CAPTURE", "Limit the growth of the footprint and working set over this run's",
      [&](auto& /*flag*/, auto& text) { options.baseline = text; });
  flags
      .Value("--max-growth", "SIZE|N%", "The growth allowed (default: 5%)",
             [&](auto& flag, auto& text) { options.max_growth = ParseGrowth(flag, text); })
      ->needs(baseline);
  flags.Switch("--allow-unfinished", "Judge a run that was killed or is still going",
               [&] { options.allows_unfinished = true; });
  flags.AddStyle(options.style, STDOUT_FILENO);
  return flags.app();
}

CLI::App& AddExport(CLI::App& app, ExportRequest& request) {
  Flags flags(app, "export", "Write a capture as a web page, or for another tool",
              "Example:\n  tfmon export --to html -o memory.html python3.4242.tfmon");
  flags.Argument("CAPTURE", "A capture, a run's directory, or a running process's pid",
                 request.capture);
  flags
      .Choice("--to", "The format", ExportFormatNames(),
              [&](size_t format) { request.format = ExportFormatNames()[format]; })
      ->required();
  flags
      .Value("-o,--output", "PATH", "A file, - for stdout, or a directory for xprof",
             [&](auto& /*flag*/, auto& text) { request.output = text; })
      ->required();
  flags.Value("--model", "N", "The model to colour, for model-explorer",
              [&](auto& flag, auto& text) { request.model = ParseCount(flag, text); });
  flags.Switch("--per-op", "Add the series of each op, for prometheus",
               [&] { request.has_each_op = true; });
  flags.Value("--every", "TIME", "Keep the file current, for prometheus",
              [&](auto& flag, auto& text) { request.interval_seconds = ParseSeconds(flag, text); });
  return flags.app();
}

}  // namespace tfmon::cli
