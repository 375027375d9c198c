// Starts the program, passes signals on to it, and ends as it did.
#include "report/cli/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "buffer/file/run.h"
#include "buffer/os/memory_usage.h"
#include "report/cli/group_signals.h"
#include "report/cli/terminal.h"
#include "report/cli/watcher.h"

namespace tfmon::cli {
namespace {

sigset_t SignalsToWaitFor() {
  sigset_t signals;
  sigfillset(&signals);
  // Job control must stop tfmon too, or the shell would never get its terminal back.
  for (const int stop : {SIGTSTP, SIGTTIN, SIGTTOU}) sigdelset(&signals, stop);
  return signals;
}

// A terminal's signals are the group's too, except for a hang-up, which goes to the session's
// leader alone. What the kernel raises for tfmon's own timers and limits is not the program's.
bool ShouldPassOn(const siginfo_t& signal, pid_t child, GroupSignals& group) {
  const bool has_it = group.Take(signal) && getpgid(child) == getpgrp();
  if (signal.si_code == SI_KERNEL) return signal.si_signo == SIGHUP && getsid(0) == getpid();
  return !has_it && signal.si_pid != child;
}

int64_t CountOfOomKills() {
  std::ifstream counters("/proc/vmstat");
  int64_t count = 0;
  for (std::string name; counters >> name >> count;) {
    if (name == "oom_kill") return count;
  }
  return 0;
}

// The process must have ended, and not be reaped yet. Its children show in their page faults.
bool HasHadChildren(pid_t process) {
  constexpr int kFieldsFromStateToChildrensFaults = 8;
  std::string text;
  std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), text);
  std::istringstream fields(text.substr(text.rfind(')') + 1));
  std::string field;
  for (int skipped = 0; skipped <= kFieldsFromStateToChildrensFaults; ++skipped) fields >> field;
  return field != "0";
}

ChildResult Reap(pid_t child) {
  ChildResult result{.pid = child, .has_had_children = HasHadChildren(child)};
  rusage usage{};
  wait4(child, &result.wait_status, 0, &usage);
  // Before its exec, the child was a copy of this process.
  if (usage.ru_maxrss > GetMemoryUsage(false).mem_footprint_kb)
    result.highest_rss_bytes = int64_t{usage.ru_maxrss} * 1024;
  return result;
}

ChildResult WaitFor(pid_t child, const sigset_t& signals, GroupSignals& group, Watcher* watcher) {
  using Clock = std::chrono::steady_clock;
  using namespace std::chrono_literals;
  // A large process takes a while to die, so the count is kept for a few seconds.
  std::array<int64_t, 4> oom_kills{};
  oom_kills.fill(CountOfOomKills());
  Clock::time_point next_count = Clock::now() + 1s;
  Clock::time_point next_poll = watcher != nullptr ? Clock::now() + 20ms : Clock::time_point::max();
  for (;;) {
    const auto wait =
        std::max<std::chrono::nanoseconds>(std::min(next_count, next_poll) - Clock::now(), 0ns);
    const timespec interval{.tv_sec = static_cast<time_t>(wait / 1s),
                            .tv_nsec = static_cast<long>((wait % 1s).count())};
    siginfo_t signal{};
    if (sigtimedwait(&signals, &signal, &interval) < 0) {
      const bool is_idle = errno == EAGAIN;
      if (watcher != nullptr && Clock::now() >= next_poll)
        next_poll = Clock::now() + std::chrono::nanoseconds(watcher->Poll());
      if (Clock::now() < next_count) continue;
      next_count = Clock::now() + 1s;
      std::shift_left(oom_kills.begin(), oom_kills.end(), 1);
      oom_kills.back() = CountOfOomKills();
      if (is_idle) group.Clear();
    } else if (signal.si_signo != SIGCHLD) {
      next_count = Clock::now() + 1s;
      if (ShouldPassOn(signal, child, group)) kill(child, signal.si_signo);
    } else if (siginfo_t end{}; waitid(P_PID, child, &end, WEXITED | WNOHANG | WNOWAIT) == 0 &&
                                end.si_pid == child) {
      ChildResult result = Reap(child);
      result.follows_oom_kill = CountOfOomKills() > oom_kills.front();
      return result;
    }
  }
}

}  // namespace

ChildResult RunChild(const std::string& program, std::vector<std::string> arguments,
                     const std::map<std::string, std::string>& variables, int64_t run_id,
                     const std::string& watch_folder) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  const sigset_t signals = SignalsToWaitFor();
  sigset_t original_mask;
  sigprocmask(SIG_BLOCK, &signals, &original_mask);
  // If SIGCHLD were ignored, the child's status would be thrown away.
  const auto original_action = std::signal(SIGCHLD, SIG_DFL);

  std::array<int, 2> exec_errors{};
  if (pipe2(exec_errors.data(), O_CLOEXEC) != 0) ThrowErrno("cannot run " + program);
  const pid_t child = fork();
  if (child < 0) ThrowErrno("cannot run " + program);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // SIGKILL alone cannot be passed on.
    std::signal(SIGCHLD, original_action);
    sigprocmask(SIG_SETMASK, &original_mask, nullptr);
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
    RunIdentity::Entry run = RunIdentity{run_id, static_cast<uint32_t>(getpid())}.AsEntry();
    putenv(run.data());
    execvp(program.c_str(), argv.data());
    const int error = errno;
    _exit(write(exec_errors[1], &error, sizeof error) < 0 ? 127 : 126);
  }

  close(exec_errors[1]);
  // The observer starts after the child, so that it cannot have a signal that the child has missed.
  GroupSignals group(signals);
  int error = 0;
  const bool has_failed = read(exec_errors[0], &error, sizeof error) > 0;
  close(exec_errors[0]);
  Watcher watcher(watch_folder, run_id, child);
  const ChildResult result =
      WaitFor(child, signals, group, watch_folder.empty() ? nullptr : &watcher);
  if (has_failed) {
    errno = error;
    ThrowErrno("cannot run " + program + (error == ENOENT ? ", for want of its interpreter" : ""));
  }
  return result;
}

int EndAs(const ChildResult& child) {
  if (WIFEXITED(child.wait_status)) return WEXITSTATUS(child.wait_status);
  const int signal = WTERMSIG(child.wait_status);
  prctl(PR_SET_DUMPABLE, 0);  // A core file of tfmon would replace the program's.
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(signal);
  return 128 + signal;  // Process 1 of a container survives its own signals.
}

}  // namespace tfmon::cli
