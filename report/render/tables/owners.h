// The rows of ops and other owners, which `report`, `top` and `diff` all choose in the same way.
#pragma once

#include <deque>
#include <vector>

#include "report/render/rows/table.h"

namespace tfmon::report {

// The ops that a query selects, in its order: by default the highest peak first.
class OpRows {
 public:
  OpRows(const Report& report, const Query& query);
  OpRows(const OpRows&) = delete;
  OpRows& operator=(const OpRows&) = delete;

  // The rows point into the report, or at groups. A group's figures are sums, so its peaks are
  // upper bounds. What its ops differ in is -1.
  const std::vector<const Owner*>& rows() const { return rows_; }

 private:
  void Group(Grouping grouping);

  std::deque<Owner> groups_;
  std::vector<const Owner*> rows_;
};

Row OwnerRow(const Report& report, const Owner& owner);
// `heading` is that of the labels.
DataTable OwnerTable(const Report& report, std::vector<const Owner*> owners,
                     Grouping grouping = Grouping::kNone, std::string_view heading = "Owner");

}  // namespace tfmon::report
