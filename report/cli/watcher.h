// Watches the processes of a run from outside, so that one which does not record itself still
// counts. It reads only the kernel's counters, which neither stops nor slows a process.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>

namespace tfmon::cli {

class Watcher {
 public:
  // The captures go into `folder`.
  Watcher(std::string folder, int64_t run_id, pid_t root);
  // Seals its captures.
  ~Watcher();
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  // Looks at each process once. Returns the nanoseconds to wait before the next round.
  int64_t Poll();

 private:
  struct Member;

  void FindNewMembers();
  // False once the process has ended.
  bool Read(pid_t pid, Member& member);
  void StartCapture(pid_t pid, Member& member) const;

  std::string folder_;
  int64_t run_id_;
  pid_t root_;
  std::set<pid_t> listed_;  // All the machine's processes, at the latest round.
  std::map<pid_t, std::unique_ptr<Member>> members_;
};

}  // namespace tfmon::cli
