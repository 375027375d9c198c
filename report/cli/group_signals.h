// Tells a signal that was sent to tfmon's whole process group from one that was sent to tfmon.
//
// The kernel gives a process no way to tell. The program cannot have a group of its own either: it
// would lose the terminal, and the group's SIGKILL and SIGSTOP. So an idle process stays in the
// group, and reports each signal that reaches it.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <vector>

namespace tfmon::cli {

class GroupSignals {
 public:
  // The signals must be blocked. If no process can be started, none counts as the group's.
  explicit GroupSignals(const sigset_t& signals);
  ~GroupSignals();
  GroupSignals(const GroupSignals&) = delete;
  GroupSignals& operator=(const GroupSignals&) = delete;

  // Whether the group has had this signal too. A "no" takes 50 ms.
  bool Take(const siginfo_t& signal);
  // For a moment when tfmon has no signal pending. Two signals can merge into one for tfmon alone,
  // and the second report would later be taken for another signal's.
  void Clear();

 private:
  struct Received {
    int signal;
    pid_t sender;
    bool operator==(const Received&) const = default;
  };

  [[noreturn]] static void ReportSignals(const sigset_t& signals, int pipe, pid_t parent);
  bool ReadReport(int milliseconds);

  pid_t observer_ = -1;
  int reports_ = -1;
  std::vector<Received> received_;
};

}  // namespace tfmon::cli
