#include "report/cli/death.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "buffer/file/stored_capture.h"
#include "report/cli/captures.h"
#include "report/cli/terminal.h"

namespace tfmon::cli {
namespace {

// The kernel's count is of the whole machine. The process's own cgroup can rule it out.
bool FollowsOomKill(const ChildResult& child, const report::Report& report) {
  if (!child.follows_oom_kill || !report.beyond_rss.cgroup) return child.follows_oom_kill;
  for (const char* file : {"/memory.events", "/memory.oom_control"}) {
    std::ifstream counters(report.beyond_rss.cgroup->folder + file);
    int64_t count = 0;
    for (std::string name; counters >> name >> count;) {
      if (name == "oom_kill") return count > 0;
    }
  }
  return true;
}

// The counts name no process. The kernel kills the largest, so one that held most of the memory was
// its victim. Of a smaller one that is unknown.
std::optional<bool> WasKilledForMemory(const ChildResult& child, const report::Report& report,
                                       int64_t highest_rss_bytes) {
  if (!FollowsOomKill(child, report)) return false;
  int64_t limit = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  if (const auto& cgroup = report.beyond_rss.cgroup)
    limit = std::min(limit, cgroup->limit_bytes.value_or(limit));
  const int64_t held = highest_rss_bytes + report.footprint.tmpfs_bytes;
  return held > limit / 2 ? std::optional(true) : std::nullopt;
}

// The child's own last program; or under a shell that reports a SIGKILL, the only one cut short.
Process* Victim(const ChildResult& child, std::vector<Process>& processes, bool& is_child) {
  std::vector<Process*> cut_short;
  for (Process& process : processes) {
    if (process.report.ended == report::Ending::kKilled &&
        (!process.report.IsWatched() || process.report.pid == child.pid))
      cut_short.push_back(&process);
  }
  const auto own = std::find_if(cut_short.begin(), cut_short.end(), [&](const Process* process) {
    return process->report.pid == child.pid;
  });
  is_child = own != cut_short.end();
  if (is_child) return *own;
  const bool tells_of_kill =
      WIFEXITED(child.wait_status) && WEXITSTATUS(child.wait_status) == 128 + SIGKILL;
  return tells_of_kill && cut_short.size() == 1 ? cut_short[0] : nullptr;
}

}  // namespace

void RecordDeath(const ChildResult& child, std::vector<Process>& processes) {
  bool is_child = false;
  Process* victim = Victim(child, processes, is_child);
  if (victim == nullptr) return;
  const bool has_exited = is_child && WIFEXITED(child.wait_status);
  const int signal = is_child ? WTERMSIG(child.wait_status) : SIGKILL;
  // The kernel's figure is the highest of the programs that the pid has run, and of their children.
  // It is the victim's own if no other comes near it, and, where some are unseen, if the victim
  // did.
  const auto comes_near = [&](const Process& process) {
    return process.report.highest.rss_bytes >= child.highest_rss_bytes.value_or(0) / 10 * 9;
  };
  const bool is_highest_its_own =
      is_child && (!child.has_had_children || comes_near(*victim)) &&
      std::none_of(processes.begin(), processes.end(), [&](const Process& other) {
        return &other != victim && (child.has_had_children || other.report.pid == child.pid) &&
               comes_near(other);
      });
  const int64_t highest_rss_bytes =
      (is_highest_its_own && child.highest_rss_bytes ? child.highest_rss_bytes
                                                     : victim->report.highest.rss_bytes)
          .value_or(0);
  const std::optional<bool> is_out_of_memory =
      !has_exited && signal == SIGKILL
          ? WasKilledForMemory(child, victim->report, highest_rss_bytes)
          : false;
  const int error = StoredCapture(victim->path).Seal([&](tfmon::Process& process) {
    if (child.highest_rss_bytes && is_highest_its_own)
      process.highest_rss_bytes.Set(*child.highest_rss_bytes);
    if (is_out_of_memory) process.was_out_of_memory.Set(*is_out_of_memory ? 1 : 0);
    if (!has_exited) return process.exit_signal.Set(signal);
    // As Go's programs do, it made the system call itself.
    process.exit.Set(static_cast<int64_t>(Exit::kImmediate));
    process.exit_status.Set(WEXITSTATUS(child.wait_status));
    process.has_exited = 1;
  });
  if (error != 0)
    return Tell("cannot record the end in " + victim->path + ": " + DescribeError(error));
  victim->report = Open(victim->path).report;
}

}  // namespace tfmon::cli
