// Runs a program so that whoever started tfmon can treat tfmon as that program.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tfmon::cli {

struct ChildResult {
  int pid = 0;
  int wait_status = 0;
  std::optional<int64_t> highest_rss_bytes;  // Its own, or that of a child that it waited for.
  bool has_had_children = false;
  bool follows_oom_kill = false;  // The kernel killed some process for want of memory just before.
};

// The program is the root of the run. Passes signals on until the program ends. They stay blocked
// afterwards, so that a second Ctrl-C cannot change the exit status. Throws Error if the program
// cannot be started. Unless `watch_folder` is empty, processes that do not record themselves get
// their captures there.
ChildResult RunChild(const std::string& program, std::vector<std::string> arguments,
                     const std::map<std::string, std::string>& variables, int64_t run_id,
                     const std::string& watch_folder);

// Returns the child's exit status, or dies of the signal that killed it.
int EndAs(const ChildResult& child);

}  // namespace tfmon::cli
