// tfmon try: runs a command plain and with the remedies, and compares what the runs needed.
#include <algorithm>
#include <set>

#include "report/cli/commands.h"
#include "report/cli/launch.h"
#include "report/cli/run_folder.h"
#include "report/cli/terminal.h"
#include "report/cli/trial_runner.h"
#include "report/render/rows/row.h"
#include "report/render/views.h"
#include "report/strings/escape.h"
#include "report/strings/setting_text.h"
#include "report/strings/units.h"

namespace tfmon::cli {
namespace {

// One figure over a trial's runs. The spread is the highest less the lowest.
struct Spread {
  double median = 0;
  double spread = 0;
};

struct Trial {
  ApplyKeys keys = 0;
  std::vector<Measurement> runs;
  std::optional<Measurement> cold_run;  // The one that filled the cache.
  std::optional<bool> has_same_outputs;

  // These three are set once all the runs are done.
  Spread footprint;
  Spread working_set;
  std::optional<Spread> seconds;

  std::string Name() const { return keys == 0 ? "plain" : report::ApplyValueOf(keys); }
};

struct Trials {
  std::vector<Trial> all;  // The first is the plain one.
  std::set<std::string> notes;
};

// Empty unless every run has the figure.
template <class Figure>
std::optional<Spread> SpreadOf(const std::vector<Measurement>& runs, Figure Measurement::* figure) {
  std::vector<double> values;
  for (const Measurement& run : runs) {
    if (const std::optional<double> value = run.*figure) values.push_back(*value);
  }
  if (values.size() != runs.size()) return {};
  std::ranges::sort(values);
  return {{(values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2,
           values.back() - values.front()}};
}

// Outputs can be compared only if plain runs repeat theirs.
void CompareOutputs(std::vector<Trial>& trials) {
  const std::optional<int64_t> digest = trials[0].runs[0].output_digest;
  const auto is_same = [&](const Measurement& run) { return run.output_digest == digest; };
  if (!digest || !std::ranges::all_of(trials[0].runs, is_same)) return;
  for (Trial& trial : trials) {
    trial.has_same_outputs =
        std::ranges::all_of(trial.runs, is_same) && (!trial.cold_run || is_same(*trial.cold_run));
  }
}

// The trials take turns, so that a change in the machine's load falls on all of them.
Trials RunTrials(const TryOptions& options) {
  TrialRunner runner(options.run);
  Tell("run 1: plain");
  const Measurement first = runner.Measure(0, "");
  Trials trials{.all = {{.runs = {first}}}};
  ApplyKeys keys = options.keys;
  std::string cache = SettingOf(options.run, "TFMON_CACHE");
  std::optional<ScratchFolder> own_cache;
  if (cache.empty() && (keys & kFileBackedWeights) != 0) {
    if (first.are_models_on_disk && !first.cache_parent.empty()) {
      cache = own_cache.emplace(first.cache_parent).path();
    } else {
      keys &= ~kFileBackedWeights;
      trials.notes.insert(
          "file_backed_weights was not tried. Give --cache DIR, a private folder on a disk, if "
          "the models' weights may be written there decrypted.");
    }
  }
  if (keys == kAllApplyKeys) trials.all.push_back({.keys = kFileBackedWeights});
  if (keys != 0) trials.all.push_back({.keys = keys});

  const bool fills_cache = (keys & kFileBackedWeights) != 0;
  const size_t total = trials.all.size() * options.runs + (fills_cache ? 1 : 0);
  size_t begun = 1;
  const auto measure = [&](const Trial& trial, const char* purpose) {
    Tell("run " + std::to_string(++begun) + " of " + std::to_string(total) + ": " + trial.Name() +
         purpose);
    Measurement measured = runner.Measure(trial.keys, cache);
    trials.notes.insert(measured.obstacles.begin(), measured.obstacles.end());
    return measured;
  };
  if (fills_cache) trials.all[1].cold_run = measure(trials.all[1], ", to fill the cache");
  for (size_t round = 1; round <= options.runs; ++round) {
    for (Trial& trial : trials.all) {
      if (trial.runs.size() < round) trial.runs.push_back(measure(trial, ""));
    }
  }
  for (Trial& trial : trials.all) {
    trial.footprint = SpreadOf(trial.runs, &Measurement::footprint_bytes).value_or(Spread());
    trial.working_set = SpreadOf(trial.runs, &Measurement::working_set_bytes).value_or(Spread());
    trial.seconds = SpreadOf(trial.runs, &Measurement::seconds_per_invoke);
  }
  CompareOutputs(trials.all);
  return trials;
}

// A further remedy is worth having only if it saves more than the runs differ by.
const Trial& BestOf(const std::vector<Trial>& trials) {
  constexpr double kLeastSavedBytes = 1e6;
  const Trial* best = trials.data();
  for (const Trial& trial : trials) {
    const Spread before = best->footprint;
    const Spread after = trial.footprint;
    const double noise = std::max(kLeastSavedBytes, (before.spread + after.spread) / 2);
    if (trial.has_same_outputs != false && before.median - after.median > noise) best = &trial;
  }
  return *best;
}

// systemd splits at spaces, and expands what follows a percent sign.
std::string UnitWord(const std::string& word) {
  std::string escaped;
  for (const char letter : word) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped.append(letter == '%' ? 2 : 1, letter);
  }
  return word.find_first_of(" '\"\\") == std::string::npos ? escaped : '"' + escaped + '"';
}

std::string UnitLineFor(const Trial& trial, const TryOptions& options) {
  const std::string& library = options.run.library;
  const std::string preload = library.empty() ? FindLibrary() : std::filesystem::absolute(library);
  std::string line = "Environment=" + UnitWord("LD_PRELOAD=" + preload) +
                     " TFMON_RECORD=off TFMON_APPLY=" + report::ApplyValueOf(trial.keys);
  if ((trial.keys & kFileBackedWeights) == 0) return line;
  const std::string cache = SettingOf(options.run, "TFMON_CACHE");
  line += ' ' + UnitWord("TFMON_CACHE=" + (cache.empty() ? "/var/cache/" + trial.runs[0].program
                                                         : report::OutputFolderOf(cache)));
  const std::string limit = SettingOf(options.run, "TFMON_CACHE_LIMIT");
  return limit.empty() ? line : line + ' ' + UnitWord("TFMON_CACHE_LIMIT=" + limit);
}

std::string TimeText(double seconds) {
  return seconds < 1 ? report::FormatDecimal(seconds * 1e3, seconds < 0.01 ? 3 : 1) + " ms"
                     : report::FormatSeconds(seconds);
}

report::TextTable TableOfTrials(const std::vector<Trial>& trials, const report::Style& style) {
  using Kind = report::Column::Kind;
  const auto size_text = [&](double bytes) { return style.Bytes(static_cast<int64_t>(bytes)); };
  report::TextTable table{.columns = {{"Trial", Kind::kText},
                                      {"Footprint"},
                                      {"Spread", Kind::kFigure, 1},
                                      {"Working set"},
                                      {"Spread", Kind::kFigure, 1},
                                      {"An invoke"},
                                      {"Spread", Kind::kFigure, 1},
                                      {"Outputs", Kind::kText}}};
  for (const Trial& trial : trials) {
    const std::optional<Spread>& seconds = trial.seconds;
    const char* outputs = trial.has_same_outputs == true ? "same" : "DIFFER";
    table.rows.push_back(
        {trial.Name(), size_text(trial.footprint.median), size_text(trial.footprint.spread),
         size_text(trial.working_set.median), size_text(trial.working_set.spread),
         seconds ? TimeText(seconds->median) : "unknown", seconds ? TimeText(seconds->spread) : "",
         trial.has_same_outputs ? outputs : "unknown"});
  }
  return table;
}

std::string TrialsAsText(const Trials& trials, const TryOptions& options) {
  report::Screen screen(options.style);
  const Trial& plain = trials.all[0];
  screen.Heading("Medians of " + report::FormatCountOf(std::ssize(plain.runs), "run") +
                 " each; a spread is the highest less the lowest");
  screen.Table(TableOfTrials(trials.all, options.style));
  screen.Gap();
  for (const std::string& note : trials.notes)
    screen.Paragraph("Note: " + note, 0, report::Tone::kWarning);
  if (plain.runs[0].invokes == 0) {
    screen.Paragraph("No invoke was seen, so times and outputs are unknown.");
  } else if (!plain.has_same_outputs) {
    screen.Paragraph(plain.runs[0].output_digest
                         ? "The plain runs differ in their outputs, so none can be compared. Give "
                           "the command the same inputs each time."
                         : "The models' outputs could not be read, so none can be compared.");
  }
  const Trial& best = BestOf(trials.all);
  if (best.keys == 0) {
    screen.Paragraph(
        "No trial had a smaller footprint and sound outputs. 'tfmon advise' may know a change to "
        "the program or its model.");
    return screen.Take();
  }
  const auto saved = [&](Spread Trial::* figure) {
    const double bytes = (plain.*figure).median - (best.*figure).median;
    return screen.Bytes(static_cast<int64_t>(std::max(bytes, 0.0)));
  };
  screen.Paragraph("--apply " + best.Name() + " saves " + saved(&Trial::footprint) +
                       " of the footprint and " + saved(&Trial::working_set) +
                       " of the working set. To keep it on, put this line in the service's unit, "
                       "with a cache that the service's user can make or owns:",
                   0, report::Tone::kGood);
  screen.Verbatim(report::ForTerminal(UnitLineFor(best, options)) + '\n');
  return screen.Take();
}

report::Row RowOfTrial(const Trial& trial) {
  constexpr int kNanoseconds = 9;
  std::vector<std::string> keys;
  for (size_t index = 0; index < kApplyKeyNames.size(); ++index) {
    if ((trial.keys >> index & 1) != 0) keys.emplace_back(kApplyKeyNames[index]);
  }
  const std::optional<Spread>& seconds = trial.seconds;
  report::Row row;
  row.List("keys", keys);
  row.Bytes("footprint_bytes", static_cast<int64_t>(trial.footprint.median));
  row.Bytes("footprint_spread_bytes", static_cast<int64_t>(trial.footprint.spread));
  row.Bytes("working_set_bytes", static_cast<int64_t>(trial.working_set.median));
  row.Bytes("working_set_spread_bytes", static_cast<int64_t>(trial.working_set.spread));
  row.Decimal("seconds_per_invoke", seconds ? std::optional(seconds->median) : std::nullopt,
              kNanoseconds);
  row.Decimal("seconds_spread", seconds ? std::optional(seconds->spread) : std::nullopt,
              kNanoseconds);
  row.Flag("same_outputs", trial.has_same_outputs == true)
      .KnownIf(trial.has_same_outputs.has_value());
  return row;
}

std::string TrialsAsJson(const Trials& trials, const TryOptions& options) {
  std::vector<report::Row> rows(trials.all.size());
  std::ranges::transform(trials.all, rows.begin(), RowOfTrial);
  const Trial& best = BestOf(trials.all);
  report::Row document;
  document.List("trials", std::move(rows));
  document.Count("runs", static_cast<int64_t>(options.runs));
  document.List("notes", std::vector(trials.notes.begin(), trials.notes.end()));
  document.Text("unit_line", UnitLineFor(best, options)).KnownIf(best.keys != 0);
  report::JsonDocument json;
  json.AddMembers(document);
  return json.Finish();
}

}  // namespace

int TryRemedies(const TryOptions& options) {
  if (options.run.command.empty())
    throw Error("try needs a command: tfmon try -- PROGRAM [ARGUMENT...]");
  const Trials trials = RunTrials(options);
  Print(options.is_json ? TrialsAsJson(trials, options) : TrialsAsText(trials, options));
  const auto differs = [](const Trial& trial) { return trial.has_same_outputs == false; };
  return std::ranges::any_of(trials.all, differs) ? kLimitBroken : kFine;
}

}  // namespace tfmon::cli
