// What the user asks of a table: which rows, and in what order.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "report/model/report.h"

namespace tfmon::report {

// The sort keys that the help lists. Figures come first.
inline constexpr auto kSortKeys = std::to_array<std::string_view>(
    {"peak", "live", "at-peak", "allocated", "allocations", "calls", "tensors", "name", "node"});
inline constexpr size_t kComparableSortKeys = 5;  // Those that `diff` takes.
inline constexpr size_t kFigureSortKeys = 7;
inline constexpr auto kGroupingNames =
    std::to_array<std::string_view>({"none", "node", "type", "subgraph", "phase", "model"});

// An empty filter takes everything.
struct Query {
  std::vector<std::string> names;  // Parts of a label, in any case.
  std::vector<Phase> phases;
  std::vector<int> models;
  std::vector<int> subgraphs;
  std::vector<int> nodes;
  int64_t min_bytes = 0;
  Grouping grouping = Grouping::kNone;  // Of ops, which are filtered before and sorted after.
  std::string sort;                     // Empty for the table's own order.
  bool is_reversed = false;

  // For finding the same rows in another report, where their sizes differ.
  Query OfAnySize() const {
    Query query = *this;
    query.min_bytes = 0;
    return query;
  }
  bool HasFilter() const {
    return !names.empty() || !phases.empty() || !models.empty() || !subgraphs.empty() ||
           !nodes.empty();
  }
};

}  // namespace tfmon::report
