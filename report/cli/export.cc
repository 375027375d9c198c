// tfmon export: writes a capture in the format of another tool.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <iostream>

#include "report/cli/captures.h"
#include "report/cli/commands.h"
#include "report/cli/output_file.h"
#include "report/cli/runs.h"
#include "report/cli/suggestions.h"
#include "report/cli/terminal.h"
#include "report/export/exports.h"
#include "report/export/watch.h"
#include "report/page/page.h"

namespace tfmon::cli {
namespace {

namespace fs = std::filesystem;

// These two differ from the other formats in that they can have many processes.
constexpr std::string_view kHtml = "html";
constexpr std::string_view kPrometheus = "prometheus";

bool IsFolder(const std::string& target) {
  std::error_code ignored;
  return !AsPid(target) && fs::is_directory(target, ignored);
}

bool IsStdout(const std::string& output) { return output == "-" || output == "/dev/stdout"; }

void WriteTo(const std::string& output, const Writer& write) {
  if (!IsStdout(output)) return WriteFile(fs::absolute(output), write);
  write(std::cout);
  if (!std::cout.flush()) ThrowErrno("cannot write the output");
}

// No progress is shown on a terminal that the export itself goes to.
void WriteWithProgress(
    const std::string& output,
    const std::function<void(std::ostream&, const report::ProgressCallback&)>& write) {
  WriteTo(output, [&](std::ostream& out) {
    Progress progress;
    const bool is_shown = !IsStdout(output) || isatty(STDOUT_FILENO) == 0;
    write(out, is_shown ? std::bind_front(&Progress::Show, &progress) : report::ProgressCallback());
  });
}

void TellResult(const report::Caveats& caveats, std::string_view opener,
                const std::string& output) {
  for (const std::string& caveat : caveats) Tell(caveat);
  if (!IsStdout(output) && isatty(STDERR_FILENO) != 0)
    Tell("to open it: " + std::string(opener) + ShellWord(output));
}

// A pid stands for that process and its descendants.
Run RunForPage(const std::string& target) {
  if (!AsPid(target)) return OneRun(target);
  std::vector<Process> processes;
  for (const std::string& path : CapturesOf(target)) processes.push_back({path, Open(path).report});
  return std::move(RunsOf(std::move(processes)).front());
}

void ExportPage(const ExportRequest& request) {
  const Run run = RunForPage(request.capture);
  const auto open = [&](size_t index) {
    const Process& process = run.processes[index];
    report::OpenCapture capture = Open(process.path);
    capture.report.workers = process.report.workers;
    capture.report.run_needs = process.report.run_needs;
    capture.report.remedies = process.report.remedies;
    return capture;
  };
  WriteWithProgress(request.output,
                    [&](std::ostream& out, const report::ProgressCallback& progress) {
                      report::WritePage({run.processes.size(), run.lead, open}, out, progress);
                    });
  TellResult({}, "xdg-open ", request.output);
}

// Every format but the page is made of counts, peaks or a timeline.
report::OpenCapture OpenRecording(const std::string& path) {
  report::OpenCapture capture = Open(path);
  if (capture.report.IsSnapshot())
    throw Error(path + " is a snapshot, which has no counts or timeline; only --to html shows it");
  return capture;
}

void ExportCapture(const ExportRequest& request) {
  const report::ExportFormat format =
      *std::ranges::find(report::kExportFormats, request.format, &report::ExportFormat::name);
  const bool is_stdout = IsStdout(request.output);
  if (is_stdout && format.name == "xprof")
    throw Error("xprof is written to a directory, not to stdout");
  if (is_stdout && format.name == "pprof" && isatty(STDOUT_FILENO) != 0) {
    throw Error("pprof is a binary format; name a file with -o, or use a pipe");
  }

  const report::OpenCapture capture = OpenRecording(CaptureOf(request.capture));
  fs::path file = request.output;
  if (format.name == "xprof") {
    file = fs::absolute(XprofFileUnder(request.output, capture.report));
    std::error_code error;
    fs::create_directories(file.parent_path(), error);
    if (error) throw Error("cannot write " + request.output + ": " + error.message());
  }
  report::Caveats caveats;
  WriteWithProgress(file, [&](std::ostream& out, const report::ProgressCallback& progress) {
    caveats = format.write(capture, out, {.progress = progress, .model = request.model});
  });
  TellResult(caveats, format.opener, request.output);
}

using Scraper = std::function<report::Scrape()>;

// Throws Error now if the target cannot be read. Later failures are the scrape's problems.
Scraper ScraperOf(const std::string& target) {
  if (IsFolder(target)) {
    if (access(target.c_str(), R_OK | X_OK) != 0) ThrowErrno(target);
    return std::bind_front(&report::WatchedFolder::Read, report::WatchedFolder(target));
  }
  const std::string path = CaptureOf(target);
  OpenRecording(path);
  return std::bind_front(&report::WatchedProcess::Read,
                         std::make_shared<report::WatchedProcess>(path));
}

report::Caveats WriteMetrics(const report::Scrape& scrape, const ExportRequest& request) {
  const std::string& output = request.output;
  std::ifstream earlier;
  if (std::error_code ignored; !IsStdout(output) && fs::is_regular_file(output, ignored))
    earlier.open(output);
  report::Caveats caveats;
  WriteTo(output, [&](std::ostream& out) {
    caveats = WritePrometheus(scrape.processes, request.has_each_op, earlier, out);
  });
  return caveats;
}

void ExportMetrics(const ExportRequest& request) {
  if (IsFolder(request.capture)) CapturesIn(request.capture);  // This refuses an empty folder.
  const report::Scrape scrape = ScraperOf(request.capture)();
  if (scrape.processes.empty() && !scrape.problems.empty()) throw Error(*scrape.problems.begin());
  const report::Caveats caveats = WriteMetrics(scrape, request);
  for (const std::string& problem : scrape.problems) Tell(problem);
  TellResult(caveats, "promtool check metrics < ", request.output);
}

// The signals to stop are waited for between two writes. That also works as pid 1, which by default
// ignores them.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

void KeepMetricsCurrent(const ExportRequest& request, double seconds) {
  if (std::error_code ignored; IsStdout(request.output) || fs::is_other(request.output, ignored))
    throw Error("--every replaces a file, so -o cannot be stdout, a pipe or a device");
  const bool is_folder = IsFolder(request.capture);
  const Scraper read = ScraperOf(request.capture);
  const sigset_t stop_signals = BlockStopSignals();
  const auto whole_seconds = static_cast<time_t>(seconds);
  const timespec interval = {
      whole_seconds, static_cast<long>((seconds - static_cast<double>(whole_seconds)) * 1e9)};
  std::set<std::string> told;
  for (bool is_first = true;; is_first = false) {
    report::Scrape scrape = read();
    try {
      const report::Caveats caveats = WriteMetrics(scrape, request);
      if (is_first) std::for_each(caveats.begin(), caveats.end(), Tell);
      if (!is_folder && !scrape.processes.empty() &&
          scrape.processes[0].ended != report::Ending::kRunning) {
        return;
      }
    } catch (const Error& error) {
      if (is_first) throw;
      scrape.problems.insert(error.what());  // A full disk may have room later.
    }
    for (const std::string& problem : scrape.problems) {
      if (!told.contains(problem)) Tell(problem);
    }
    told = std::move(scrape.problems);
    if (sigtimedwait(&stop_signals, nullptr, &interval) > 0) return;
  }
}

}  // namespace

std::vector<std::string> ExportFormatNames() {
  std::vector<std::string> names = {std::string(kHtml)};
  for (const report::ExportFormat& format : report::kExportFormats) names.emplace_back(format.name);
  names.emplace_back(kPrometheus);
  return names;
}

int WriteExport(const ExportRequest& request) {
  if (request.output.empty()) throw Error("--output: the path is empty");
  if (request.model && request.format != "model-explorer")
    throw Error("--model is only for --to model-explorer");
  if (request.interval_seconds && request.format != kPrometheus)
    throw Error("--every is only for --to prometheus");
  if (request.has_each_op && request.format != kPrometheus)
    throw Error("--per-op is only for --to prometheus");
  if (request.interval_seconds) {
    KeepMetricsCurrent(request, *request.interval_seconds);
  } else if (request.format == kPrometheus) {
    ExportMetrics(request);
  } else if (request.format == kHtml) {
    ExportPage(request);
  } else {
    ExportCapture(request);
  }
  return kFine;
}

}  // namespace tfmon::cli
