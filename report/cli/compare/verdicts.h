// Judges a report against the limits of `tfmon check`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "report/model/report.h"
#include "report/strings/screen.h"

namespace tfmon::cli {

struct AllowedGrowth {
  double percent = 0;
  int64_t bytes = 0;
};

struct CheckOptions {
  std::string capture;
  std::optional<int64_t> max_peak;
  std::optional<int64_t> max_rss;
  std::optional<int64_t> max_anonymous;
  std::optional<uint64_t> max_invoke_allocations;
  bool forbids_leaks = false;
  std::optional<std::string> baseline;
  AllowedGrowth max_growth{.percent = 5};
  bool allows_unfinished = false;
  report::Style style;
};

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
