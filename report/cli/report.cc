// tfmon report: prints the report of one capture, or of several.
#include <algorithm>
#include <filesystem>
#include <utility>

#include "report/cli/captures.h"
#include "report/cli/commands.h"
#include "report/cli/runs.h"
#include "report/cli/terminal.h"
#include "report/model/names.h"
#include "report/render/rows/table.h"
#include "report/render/views.h"
#include "report/strings/screen.h"
#include "report/strings/units.h"
#include "report/symbols/symbolizer.h"

namespace tfmon::cli {
namespace {

using report::Column;
using report::Report;
using report::Screen;

std::string Render(const Process& process, const ReportOptions& options) {
  const Report& report = process.report;
  report::ViewOptions view = options.view;
  report::Symbolizer symbolizer(report);
  if (options.resolves_symbols) {
    view.resolve_frame =
        ResolverOf(symbolizer, options.format == Format::kTable ? view.style.width : SIZE_MAX);
  }
  const auto render = std::array{report::RenderLog, report::RenderCsv, report::RenderJson};
  std::string text = render[static_cast<size_t>(options.format)](report, view, report::AllTables());
  // Every run has sampled stacks, whose libraries matter only to someone who is looking at them.
  if (report.stack_min_bytes || report.leaks.answer == report::Leaks::kFound ||
      std::ranges::count(view.tables, "sites") != 0) {
    for (const std::string& caveat : symbolizer.Caveats()) Tell(caveat);
  }

  // A view without the summary still has to tell of a kill, and give the notes.
  const bool has_summary =
      view.tables.empty() || std::count(view.tables.begin(), view.tables.end(), "summary") > 0;
  if (options.format == Format::kCsv || !has_summary) {
    if (report.ended == report::Ending::kKilled)
      Tell(process.path + ": the run did not end cleanly");
    for (const report::Note& note : report.notes) Tell(process.path + ": " + note.text);
  }
  return text;
}

std::string Overview(const std::vector<Process>& processes, const report::Style& style) {
  Screen screen(style);
  screen.Heading(report::FormatCountOf(std::ssize(processes), "capture"));
  report::TextTable table{{{"Capture", Column::Kind::kText},
                           {"Pid", Column::Kind::kFigure, 4},
                           {"Forked from", Column::Kind::kFigure, 3},
                           {"Ended", Column::Kind::kText},
                           {"Invokes", Column::Kind::kFigure, 2},
                           {"Peak"},
                           {"Findings", Column::Kind::kFigure, 1}}};
  for (const auto& [path, report] : processes) {
    table.rows.push_back({std::filesystem::path(path).filename(), std::to_string(report.pid),
                          report.forked_from == 0 ? "" : std::to_string(report.forked_from),
                          std::string(NameOf(report.ended)), Screen::Count(report.cycles.invokes),
                          screen.Bytes(report.IfHeapSeen(report.total.peak_bytes)),
                          std::to_string(report.findings.size())});
  }
  screen.Table(std::move(table));
  return screen.Take();
}

void PrintSeveral(const std::vector<Process>& processes, ReportOptions options) {
  const bool has_overview = options.format == Format::kTable && processes.size() > 1;
  if (has_overview) Print(Overview(processes, options.view.style));
  options.view.has_process_columns = true;
  for (const Process& process : processes) {
    const bool is_first = &process == &processes.front();
    options.view.has_header = is_first;
    if (options.format == Format::kJson) Print(is_first ? "[\n" : ",\n");
    if (has_overview) {
      Screen screen(options.view.style);
      screen.Line("==> " + process.path + " <==", 0, report::Tone::kStrong);
      Print("\n" + screen.Take());
    }
    Print(Render(process, options));
  }
  if (options.format == Format::kJson) Print("]\n");
}

// A flag that does nothing must not pass for one that left every row.
void TellUnservedFlags(const report::ViewOptions& view) {
  for (const std::string& flag :
       UnservedFlags(view.query, report::ColumnsOf(view.tables, view.query.grouping))) {
    Tell(flag + " has no effect: there is no such column in " + report::Join(view.tables, " or "));
  }
}

}  // namespace

int PrintReport(const ReportOptions& options) {
  if (!options.view.tables.empty()) TellUnservedFlags(options.view);
  std::vector<std::string> paths;
  bool is_list = options.paths.size() > 1;
  for (const std::string& path : options.paths) {
    if (std::error_code ignored; !std::filesystem::is_directory(path, ignored)) {
      const bool is_pid = AsPid(path) && !exists(std::filesystem::symlink_status(path, ignored));
      paths.push_back(is_pid ? CaptureOf(path) : path);
      continue;
    }
    const std::vector<std::string> found = CapturesIn(path);
    paths.insert(paths.end(), found.begin(), found.end());
    is_list = true;
  }

  // One unreadable capture must not hide the rest of a process tree.
  std::vector<Process> processes;
  for (const std::string& path : paths) {
    try {
      processes.push_back({path, Open(path).report});
    } catch (const Error& error) {
      Tell(error.what());
    }
  }
  if (processes.empty()) return kCannotAnswer;
  const size_t readable = processes.size();
  std::vector<Run> runs = RunsOf(std::exchange(processes, {}));
  for (Run& run : runs) {
    Report& lead = run.processes[run.lead].report;
    // In text, the whole run's first screen and its table of processes come first, and only once.
    if (!lead.workers.empty() && options.format == Format::kTable && options.view.tables.empty()) {
      ReportOptions of_run = options;
      of_run.view.tables = {"summary", "workers"};
      Print(Render(run.processes[run.lead], of_run) + "\n");
      lead.workers.clear();
    }
    std::move(run.processes.begin(), run.processes.end(), std::back_inserter(processes));
  }
  std::stable_sort(processes.begin(), processes.end(), [](const Process& a, const Process& b) {
    return a.report.started_unix_nanoseconds < b.report.started_unix_nanoseconds;
  });
  if (is_list) {
    PrintSeveral(processes, options);
  } else {
    Print(Render(processes[0], options));
  }
  return readable == paths.size() ? kFine : kCannotAnswer;
}

}  // namespace tfmon::cli
