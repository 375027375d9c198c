#include "report/cli/group_signals.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string_view>

namespace tfmon::cli {
namespace {

// The kernel signals the observer before tfmon, since it joined the group later. This wait is for
// the observer to be scheduled, and for systemd, which signals a service's processes one by one.
constexpr int kReportMilliseconds = 50;

// pkill must not find the observer by tfmon's name, or the signal would pass for the group's.
void ChangeName() {
  constexpr const char* kName = "signal-observer";
  prctl(PR_SET_NAME, kName);
  std::ifstream file("/proc/self/cmdline");
  const auto bytes = static_cast<size_t>(std::distance(std::istreambuf_iterator<char>(file), {}));
  if (bytes == 0) return;
  std::memset(program_invocation_name, 0, bytes);
  std::string_view(kName).copy(program_invocation_name, bytes - 1);
}

}  // namespace

void GroupSignals::ReportSignals(const sigset_t& signals, int pipe, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  ChangeName();
  while (getppid() == parent) {
    siginfo_t signal{};
    if (sigwaitinfo(&signals, &signal) < 0) continue;
    const Received received{signal.si_signo, signal.si_pid};
    if (write(pipe, &received, sizeof received) < 0) break;
  }
  _exit(0);
}

GroupSignals::GroupSignals(const sigset_t& signals) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const pid_t parent = getpid();
  observer_ = fork();
  if (observer_ == 0) ReportSignals(signals, ends[1], parent);
  close(ends[1]);
  reports_ = ends[0];
}

GroupSignals::~GroupSignals() {
  if (reports_ >= 0) close(reports_);
  if (observer_ <= 0) return;
  kill(observer_, SIGKILL);
  waitpid(observer_, nullptr, 0);
}

bool GroupSignals::ReadReport(int milliseconds) {
  pollfd pipe{.fd = reports_, .events = POLLIN};
  Received received{};
  if (poll(&pipe, 1, milliseconds) <= 0 || read(reports_, &received, sizeof received) <= 0)
    return false;
  received_.push_back(received);
  return true;
}

bool GroupSignals::Take(const siginfo_t& signal) {
  const Received wanted{signal.si_signo, signal.si_pid};
  while (std::count(received_.begin(), received_.end(), wanted) == 0) {
    if (!ReadReport(kReportMilliseconds)) return false;
  }
  received_.erase(std::find(received_.begin(), received_.end(), wanted));
  return true;
}

void GroupSignals::Clear() {
  while (ReadReport(0)) continue;
  received_.clear();
}

}  // namespace tfmon::cli
