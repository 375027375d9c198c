// Judges a whole run's footprint and working set: against a limit, and against a baseline. `check`
// and `advise --budget` share these rules, so they cannot disagree.
#pragma once

#include <string>
#include <vector>

#include "report/cli/compare/verdicts.h"

namespace tfmon::cli {

struct RunReports {
  const report::Report& lead;  // It has the run's figures.
  std::vector<const report::Report*> all;

  // Those of the whole run, or else of the one process that was named.
  report::Needs needs() const { return lead.run_needs.value_or(lead.needs); }
};

// Why the run may need more than its figures say. Empty if it does not.
std::string WhyMayNeedMore(const RunReports& run, bool allows_unfinished);

// One for each of --max-footprint, --max-working-set and --baseline that the options set.
// `baseline` is null without one.
std::vector<Verdict> JudgeRun(const RunReports& run, const RunReports* baseline,
                              const CheckOptions& options);

}  // namespace tfmon::cli
