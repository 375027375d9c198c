// What differs between two runs.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "report/cli/compare/pairs.h"
#include "report/model/report.h"
#include "report/render/rows/table.h"

namespace tfmon::cli {

// A side is empty if its figure is unknown.
struct Change {
  std::optional<int64_t> before;
  std::optional<int64_t> after;

  std::optional<int64_t> Amount() const {
    return before && after ? std::optional(*after - *before) : std::nullopt;
  }
  int64_t Size() const { return std::max(Amount().value_or(0), -Amount().value_or(0)); }
};

struct Difference {
  std::string key;
  std::string title;
  Change bytes;
  Change allocations;
  std::optional<report::Owner> owner;
  std::string only_in;  // "before", "after" or empty.
  LayerPair layers;
};

struct Comparison {
  report::Report before;
  report::Report after;
  std::vector<Difference> totals;
  std::vector<Difference>
      parts;  // The RSS, then its parts. Empty unless both runs have a breakdown.
  std::vector<Difference> owners;  // The owners that changed, most first.
  std::vector<Difference> layers;  // The layers whose totals changed.
  std::vector<Difference> sites;   // Those that changed by more than their estimates' errors.
  std::vector<Difference> blocks;  // Of two snapshots: by owner, or else by size.
  std::vector<std::string> caveats;
};

// The query selects the ops, and its sort key the figure to compare.
Comparison Compare(report::Report before, report::Report after, const report::Query& query);

}  // namespace tfmon::cli
