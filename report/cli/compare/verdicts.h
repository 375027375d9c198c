// Judges a report against the limits of `tfmon check`.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "report/cli/commands.h"
#include "report/model/report.h"

namespace tfmon::cli {

// A capture that lacks blocks can still show that a limit was broken, but never that it was kept.
enum class Outcome : uint8_t { kKept, kBroken, kUnjudged };

// Not escaped.
struct Verdict {
  Outcome outcome = Outcome::kUnjudged;
  std::string reason;
  std::vector<std::string> culprits;
  std::string limit;  // Its flag.
};

// One for each limit that the options set. `baseline` is null without one.
std::vector<Verdict> Judge(const report::Report& report, const report::Report* baseline,
                           const CheckOptions& options);

}  // namespace tfmon::cli
