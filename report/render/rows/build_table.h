// Builds any table from its definition, filtered and sorted. A query finds its columns by their
// alias or key:
//
//   --op                        "label", or else "name"
//   --phase, --model, ...       The column of that name. A list matches if one of its items does
//   --min-bytes                 "peak", the alias of each table's main size
//   --sort                      Any
//
// A table that lacks the column is left as it is.
#pragma once

#include <string>
#include <vector>

#include "report/render/rows/table.h"

namespace tfmon::report {

// With the query and, for machines, the limit applied. The view must outlive the result.
DataTable Build(const TableDefinition& definition, const View& view);

void Filter(const Query& query, DataTable& table);
// Also applies min_bytes. Figures fall, text and indices rise, and ties keep their order.
void Sort(const Query& query, DataTable& table);

// The query's flags that none of these columns can serve: {"--phase", "--sort calls"}.
std::vector<std::string> UnservedFlags(const Query& query, const Row& columns);

}  // namespace tfmon::report
