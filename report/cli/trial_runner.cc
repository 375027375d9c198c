#include "report/cli/trial_runner.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>

#include "report/analysis/applied.h"
#include "report/cli/launch.h"
#include "report/cli/runs.h"
#include "report/cli/terminal.h"
#include "report/strings/setting_text.h"

namespace tfmon::cli {
namespace {

void TellLastLinesOf(const std::string& log) {
  constexpr size_t kMostLines = 10;
  std::deque<std::string> lines;
  std::ifstream file(log);
  for (std::string line; std::getline(file, line);) {
    lines.push_back(line);
    if (lines.size() > kMostLines) lines.pop_front();
  }
  for (const std::string& line : lines) Tell("| " + line);
}

std::string DescribeFailure(int wait_status) {
  return WIFSIGNALED(wait_status)
             ? "was ended by signal " + std::to_string(WTERMSIG(wait_status)) + " (" +
                   strsignal(WTERMSIG(wait_status)) + ")"
             : "exited with status " + std::to_string(WEXITSTATUS(wait_status));
}

bool IsPlainFileOnDisk(const report::ModelInfo& model) {
  return !model.path.empty() && (model.setup.file & (kFileIsInMemory | kFileWasPatched)) == 0 &&
         std::filesystem::exists(model.path);
}

Measurement MeasurementOf(const Run& run) {
  const RunReports reports = ReportsOf(run);
  const report::Needs needs = reports.needs();
  if (!needs.footprint_bytes || !needs.working_set_bytes)
    throw Error("the run's footprint is unknown, since it could not read /proc");
  Measurement measured{.footprint_bytes = *needs.footprint_bytes,
                       .working_set_bytes = *needs.working_set_bytes,
                       .program = reports.lead.program,
                       .cache_parent = reports.lead.cache_folder};
  report::TrialSums sums{.output_digest = 0};
  for (const report::Report* process : reports.all) {
    // Only the lead is expected to give XNNPACK a model.
    const auto obstacles =
        process == &reports.lead ? report::ObstaclesOf(*process) : process->applied.obstacles;
    for (const auto& [obstacle, error] : obstacles)
      measured.obstacles.push_back(report::TextOf(obstacle, error));
    if (!std::ranges::all_of(process->models, IsPlainFileOnDisk))
      measured.are_models_on_disk = false;
    if (process->cycles.invokes == 0) continue;
    measured.invokes += static_cast<int64_t>(process->cycles.invokes);
    sums.timed_invokes += process->trial.timed_invokes;
    sums.timed_nanoseconds += process->trial.timed_nanoseconds;
    const std::optional<int64_t> digest = process->trial.output_digest;
    sums.output_digest =
        digest && sums.output_digest ? std::optional(*sums.output_digest + *digest) : std::nullopt;
  }
  if (measured.invokes != 0) measured.output_digest = sums.output_digest;
  if (sums.timed_invokes > 0) {
    measured.seconds_per_invoke =
        static_cast<double>(sums.timed_nanoseconds) / 1e9 / static_cast<double>(sums.timed_invokes);
  }
  return measured;
}

}  // namespace

ScratchFolder::ScratchFolder(const std::filesystem::path& parent) {
  std::string name = parent / "tfmon-try-XXXXXX";
  std::error_code ignored;
  std::filesystem::create_directories(parent, ignored);
  if (mkdtemp(name.data()) == nullptr) ThrowErrno("cannot make a folder in " + parent.string());
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

TrialRunner::TrialRunner(RunOptions options)
    : options_(std::move(options)),
      results_(std::filesystem::temp_directory_path()),
      input_start_(isatty(STDIN_FILENO) != 0 ? -1 : lseek(STDIN_FILENO, 0, SEEK_CUR)) {
  // A program that cannot be started is refused here, where the reason is seen.
  LaunchOf(options_);
  options_.is_quiet = true;
  options_.settings.insert({{"TFMON_RECORD", "on"},
                            {"TFMON_TRIAL", "on"},
                            {"TFMON_ATTACH", "auto"},
                            {"TFMON_START_PAUSED", "0"},
                            {"TFMON_FORMAT", "none"},
                            {"TFMON_KEEP", "off"},
                            {"TFMON_LOG_LEVEL", "off"}});
  sigemptyset(&awaited_);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT}) sigaddset(&awaited_, signal);
  sigprocmask(SIG_BLOCK, &awaited_, &original_mask_);
  std::signal(SIGCHLD, SIG_DFL);
}

TrialRunner::~TrialRunner() {
  // A signal that is pending would end the process before the folder was removed.
  std::error_code ignored;
  std::filesystem::remove_all(results_.path(), ignored);
  sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
}

// Each run gets the same input, and its output stays out of the results.
void TrialRunner::RunInChild(const RunOptions& options, const std::string& log) const {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
  const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  if (input_start_ < 0 || lseek(STDIN_FILENO, input_start_, SEEK_SET) < 0)
    dup2(nothing, STDIN_FILENO);
  dup2(nothing, STDOUT_FILENO);
  dup2(open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), STDERR_FILENO);
  try {
    _exit(RunProgram(options));
  } catch (const std::exception& error) {
    Tell(error.what());
    _exit(kCannotAnswer);
  }
}

int TrialRunner::WaitFor(pid_t child) const {
  bool is_stopped = false;
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    siginfo_t signal{};
    if (sigwaitinfo(&awaited_, &signal) < 0 || signal.si_signo == SIGCHLD) continue;
    is_stopped = true;
    // The terminal has sent its own signals to the whole group.
    if (signal.si_code != SI_KERNEL) kill(child, signal.si_signo);
  }
  if (is_stopped) throw Error("the trials were stopped by a signal");
  return status;
}

Measurement TrialRunner::Measure(ApplyKeys keys, const std::string& cache_folder) {
  const std::string folder = results_.path() / std::to_string(++runs_);
  const std::string log = results_.path() / "stderr";
  RunOptions options = options_;
  options.settings["TFMON_OUTPUT"] = folder;
  options.settings["TFMON_APPLY"] = report::ApplyValueOf(keys);
  options.settings["TFMON_CACHE"] = cache_folder;
  const pid_t child = fork();
  if (child < 0) ThrowErrno("cannot run " + options.command[0]);
  if (child == 0) RunInChild(options, log);
  if (const int status = WaitFor(child); status != 0) {
    TellLastLinesOf(log);
    throw Error(options.command[0] + ' ' + DescribeFailure(status) +
                (keys == 0 ? " in a plain run" : " with --apply " + report::ApplyValueOf(keys)) +
                "; the command must end by itself, with status 0");
  }
  return MeasurementOf(OneRun(folder));
}

}  // namespace tfmon::cli
