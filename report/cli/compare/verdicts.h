// Judges a report against the limits of `tfmon check`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "report/model/frames.h"
#include "report/model/report.h"
#include "report/strings/screen.h"

namespace tfmon::cli {

struct AllowedGrowth {
  double percent = 0;
  int64_t bytes = 0;
};

struct CheckOptions {
  std::string capture;
  std::optional<int64_t> max_footprint;
  std::optional<int64_t> max_working_set;
  std::optional<int64_t> max_peak;
  std::optional<int64_t> max_rss;
  std::optional<int64_t> max_anonymous;
  std::optional<uint64_t> max_invoke_allocations;
  bool forbids_leaks = false;
  std::vector<std::string> ignored_sites;  // Parts of a frame's text. None is empty.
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

inline constexpr size_t kMostCulprits = 5;

// `what` begins the reason: "the peak of".
Verdict Compare(const std::string& what, int64_t bytes, int64_t uncertainty, int64_t limit);
// Without `counts_files`, the parts that are files or tfmon's own are left out.
std::vector<std::string> LargestParts(const report::Report& report, bool counts_files);

// One for each limit on a single process that the options set.
std::vector<Verdict> Judge(const report::Report& report, const CheckOptions& options,
                           const report::FrameResolver& resolve = {});

}  // namespace tfmon::cli
