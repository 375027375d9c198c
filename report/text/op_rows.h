// Selects, groups and sorts ops.
#pragma once

#include <deque>
#include <vector>

#include "report/report.h"
#include "report/text/options.h"

namespace tfmon::report {

// The figure that a key sorts by; 0 for a key that is not one.
int64_t ScoreOf(const Owner& owner, SortKey key);

// The ops that a query selects, in its order. They point into the report.
class OpRows {
 public:
  OpRows(const Report& report, const OpQuery& query);
  OpRows(const OpRows&) = delete;
  OpRows& operator=(const OpRows&) = delete;

  // A group's figures are sums, so its peaks are upper bounds. What its ops differ in is -1.
  const std::vector<const Owner*>& rows() const { return rows_; }

 private:
  void Group(Grouping grouping);

  std::deque<Owner> groups_;
  std::vector<const Owner*> rows_;
};

}  // namespace tfmon::report
