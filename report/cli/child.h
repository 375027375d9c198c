// Runs a program so that whoever started tfmon can treat tfmon as that program.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace tfmon::cli {

struct ChildResult {
  int pid = 0;
  int wait_status = 0;
};

// Passes signals on until the program ends. They stay blocked afterwards, so that a second Ctrl-C
// cannot change the exit status. Throws Error if the program cannot be started.
ChildResult RunChild(const std::string& program, std::vector<std::string> arguments,
                     const std::map<std::string, std::string>& variables);

// Returns the child's exit status, or dies of the signal that killed it.
int EndAs(const ChildResult& child);

}  // namespace tfmon::cli
