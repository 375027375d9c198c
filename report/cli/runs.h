// Sorts captures into runs, and describes each run as a whole.
#pragma once

#include <string>
#include <vector>

#include "report/cli/compare/budgets.h"
#include "report/model/report.h"

namespace tfmon::cli {

struct Process {
  std::string path;
  report::Report report;
};

struct Run {
  std::vector<Process> processes;  // Oldest first.
  size_t lead = 0;  // The one that did the most. If there are several, it has `workers`.
};

// Takes out what `tfmon run` recorded of a process that went on to record itself.
std::vector<Process> TakeSuperseded(std::vector<Process>& processes);

report::Report LeadOf(Run run);
// The result refers to `run`.
RunReports ReportsOf(const Run& run);

// Oldest first. A capture that does not say which run it is of is one by itself.
std::vector<Run> RunsOf(std::vector<Process> processes);

// A capture; or of a directory's latest captures the only run, or the only one that saw TFLite.
// Throws Error.
Run OneRun(const std::string& path);

}  // namespace tfmon::cli
