// tfmon run: starts a program under the preload, and prints its summary.
#include <sys/wait.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <tuple>

#include "buffer/file/stored_capture.h"
#include "buffer/file/tidying.h"
#include "report/cli/captures.h"
#include "report/cli/child.h"
#include "report/cli/commands.h"
#include "report/cli/death.h"
#include "report/cli/latest_run.h"
#include "report/cli/launch.h"
#include "report/cli/run_folder.h"
#include "report/cli/suggestions.h"
#include "report/cli/terminal.h"
#include "report/model/names.h"
#include "report/render/views.h"
#include "report/strings/setting_text.h"
#include "report/symbols/symbolizer.h"

namespace tfmon::cli {
namespace {

namespace fs = std::filesystem;

std::string ForCopying(const fs::path& path) {
  std::error_code ignored;
  const fs::path relative = path.lexically_proximate(fs::current_path(ignored));
  return ShellWord(
      relative.string().starts_with("..") || relative.string().starts_with('-') ? path : relative);
}

// The program may be a script or a launcher. Other programs may have written here meanwhile.
void Summarize(std::vector<Process> processes, int child, const report::Style& style,
               bool is_saved) {
  const size_t count = processes.size();
  const std::vector<Run> runs = RunsOf(std::move(processes));
  const auto relevance_of = [&](const Run& run) {
    const report::Report& lead = run.processes[run.lead].report;
    return std::tuple(std::any_of(run.processes.begin(), run.processes.end(),
                                  [&](const Process& one) { return one.report.pid == child; }),
                      lead.cycles.invokes, lead.attached != Route::kNone);
  };
  const auto run = std::max_element(runs.begin(), runs.end(), [&](const Run& a, const Run& b) {
    return relevance_of(a) < relevance_of(b);
  });
  if (run == runs.end()) return;
  const report::Report* best = &run->processes[run->lead].report;
  const fs::path best_path = run->processes[run->lead].path;

  report::Symbolizer symbolizer(*best);
  const std::string text = RenderLog(*best, {.tables = {"summary"},
                                             .style = style,
                                             .resolve_frame = ResolverOf(symbolizer, style.width)});
  std::fputs(("\n" + text + "\n").c_str(), stderr);
  if (!is_saved) return Tell("the results are not saved");
  Tell("for the rest: tfmon report " + ForCopying(best_path));
  if (count > 1) {
    Tell("for all " + std::to_string(count) + " captures written meanwhile: tfmon report " +
         ForCopying(best_path.parent_path()));
  }
}

// A process that was killed, or has lost its rights, could not do this itself.
void Tidy(const std::string& folder, const std::vector<Process>& written,
          const RunOptions& options) {
  for (const Process& process : written) StoredCapture(process.path).Seal();
  SealExtendedCaptures(folder);
  std::optional<uint64_t> kept_bytes;
  report::ReadKeptBytes(SettingOf(options, "TFMON_KEEP"), kept_bytes);
  if (!kept_bytes) return;
  std::map<std::string, const Process*> last_killed;
  for (const Process& process : written) {
    if (process.report.ended == report::Ending::kKilled)
      last_killed[process.report.program] = &process;
  }
  for (const auto& [program, process] : last_killed)
    KeepWithin(folder, {program, *kept_bytes, report::BaseName(process->path)});
}

ChildResult RunAndSummarize(const RunOptions& options) {
  // First: if the program cannot even start, an older run must not pass for this one.
  const std::string wanted = WantedFolderOf(options);
  NewRun run(wanted);
  auto [program, variables] = LaunchOf(options);
  const RunFolder output(wanted);
  if (output.is_temporary()) run = NewRun(output.path());
  variables["TFMON_OUTPUT"] = output.AsSetting();
  variables.insert(options.settings.begin(), options.settings.end());
  // The summary takes the place of the library's line at exit, wherever there is a capture.
  if (SettingOf(options, "TFMON_LOG_LEVEL").empty()) variables["TFMON_LOG_LEVEL"] = "notice";

  const ChildResult child = RunChild(program, options.command, variables, run.id(), output.path());
  const std::vector<std::string> paths = run.Captures();
  std::vector<Process> written;
  for (const std::string& path : paths) {
    try {
      written.push_back({path, Open(path).report});
    } catch (const Error& error) {
      if (!options.is_quiet) Tell(error.what());
    }
  }
  for (const Process& superseded : TakeSuperseded(written)) std::remove(superseded.path.c_str());
  RecordDeath(child, written);
  Tidy(output.path(), written, options);
  if (options.is_quiet) return child;

  const bool is_out_of_memory = std::any_of(written.begin(), written.end(), [](const Process& one) {
    return one.report.end.is_out_of_memory == true;
  });
  Summarize(std::move(written), child.pid, options.style, !output.is_temporary());
  if (paths.empty()) Tell("no capture was written in " + wanted);
  if (WIFSIGNALED(child.wait_status)) {
    const int signal = WTERMSIG(child.wait_status);
    Tell(options.command[0] + " was ended by signal " + std::to_string(signal) + " (" +
         strsignal(signal) + ")" + (is_out_of_memory ? ": out of memory" : ""));
  }
  return child;
}

}  // namespace

int RunProgram(const RunOptions& options) {
  if (options.command.empty())
    throw Error("run needs a program: tfmon run -- PROGRAM [ARGUMENT...]");
  if (!report::IsSwitchedOff(SettingOf(options, "TFMON_RECORD")))
    return EndAs(RunAndSummarize(options));
  if (report::ReadApplyKeys(SettingOf(options, "TFMON_APPLY")) == 0U)
    throw Error("without recording there is nothing to do but apply remedies: add --apply");
  BecomeProgram(options);
}

}  // namespace tfmon::cli
