// What a table's definition is made of, the options that every view takes, and how a query chooses
// and orders a table's rows.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "report/model/frames.h"
#include "report/model/report.h"
#include "report/render/rows/row.h"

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

// The defaults give the library's files.
struct ViewOptions {
  std::vector<std::string> tables;  // Empty: all that have something to say.
  Query query;
  std::optional<size_t> limit;  // Rows of a table. Unset: a few in the log, and all elsewhere.
  Style style;
  FrameResolver resolve_frame;
  // For several captures in one CSV.
  bool has_process_columns = false;
  bool has_header = true;
};

enum class Medium : uint8_t { kLog, kPage, kMachine };

// One rendering of one report.
struct View {
  const Report& report;
  const ViewOptions& options;
  Medium medium = Medium::kMachine;
  bool is_json = false;  // JSON has room for what would not fit a cell of CSV.

  // A log for which no table was named shows only what is worth its lines.
  bool IsWholeLog() const { return medium == Medium::kLog && options.tables.empty(); }
  size_t RowsShown(size_t available, size_t by_default) const {
    return std::min(available, options.limit.value_or(by_default));
  }
};

struct DataTable {
  std::string title;
  std::string_view noun = "row";  // As in "... and 3 more rows".
  size_t rows_in_log = 8;
  size_t rows_left_out = 0;    // Rows that are too small for the log.
  bool ignores_limit = false;  // For rows that make up a whole.
  bool is_queried = false;     // Its maker has applied the query.

  Row columns;                // A row of no meaning, which gives an empty table its columns too.
  std::vector<size_t> items;  // The rows to show, in order, as places in the maker's vector.
  std::function<Row(size_t item)> row;  // Made on demand: a table can have 200,000.
};

// `describe(item, row)` adds an item's cells. It must accept Item{}. The items must outlive the
// table.
template <class Item, class Describe>
DataTable TableOf(const std::vector<Item>& items, const Describe& describe) {
  DataTable table;
  constexpr size_t kUsualColumns = 16;
  table.columns.cells.reserve(kUsualColumns);
  describe(Item{}, table.columns);
  table.items.resize(items.size());
  std::iota(table.items.begin(), table.items.end(), 0);
  table.row = [&items, describe, size = table.columns.cells.size()](size_t item) {
    Row row;
    row.cells.reserve(size);
    describe(items[item], row);
    return row;
  };
  return table;
}

// The table keeps these items.
template <class Item, class Describe>
DataTable TableOf(std::vector<Item>&& items, const Describe& describe) {
  const auto kept = std::make_shared<const std::vector<Item>>(std::move(items));
  return TableOf(*kept, [kept, describe](const Item& item, Row& row) { describe(item, row); });
}

// Where the query acts on a table that was not named. On one that was, it always does.
enum class Queried : uint8_t { kWhenNamed, kInLog, kEverywhere };

// Only the first two members are needed.
struct TableDefinition {
  std::string_view name;
  DataTable (*make)(const View& view) = nullptr;
  Queried queried = Queried::kInLog;
  std::string_view json_key;  // By default the name, with _ for -.
  // For a table that JSON does not give as a list of its rows. Adds members to the document.
  void (*add_json)(const View& view, const DataTable& table, Row& document) = nullptr;
  // For a table that the log does not give as columns under its title.
  void (*write_log)(const View& view, const DataTable& table, Screen& screen) = nullptr;
  bool can_group = false;     // `make` follows the query's grouping.
  bool is_page_table = true;  // False if the page draws it in another way.
};

using TableList = std::vector<const TableDefinition*>;

// The tables that `names` names, in that order; all of them if it is empty.
TableList Pick(const TableList& catalog, const std::vector<std::string>& names);
// The places of the columns that people see, from left to right.
std::vector<size_t> ShownColumns(const DataTable& table, Medium medium);
// In a whole log with no query, leaves out the rows that are under a kilobyte or a thousandth of
// the largest. Where all are under a kilobyte, a few stay, so that a toy model has its table too.
void LeaveOutSmallRows(const View& view, DataTable& table,
                       const std::function<int64_t(size_t item)>& bytes_of);
// The headings and these rows, in columns.
void WriteRows(const DataTable& table, std::span<const size_t> items, Screen& screen);
// The title, the first rows, and how many more there are. Nothing if it is empty.
void WriteTable(const View& view, const DataTable& table, Screen& screen);

// Builds any table from its definition, filtered and sorted. A query finds its columns by their
// alias or key:
//
//   --op                        "label", or else "name"
//   --phase, --model, ...       The column of that name. A list matches if one of its items does
//   --min-bytes                 "peak", the alias of each table's main size
//   --sort                      Any, and also by its heading
//
// A table that lacks the column is left as it is.

// Applies the query and, for machines, the limit. The view must outlive the result.
DataTable Build(const TableDefinition& definition, const View& view);

void Filter(const Query& query, DataTable& table);
// Also applies min_bytes. Figures fall, text and indices rise, and ties keep their order.
void Sort(const Query& query, DataTable& table);

// The query's flags that none of these columns can serve: {"--phase", "--sort calls"}.
std::vector<std::string> UnservedFlags(const Query& query, const Row& columns);

}  // namespace tfmon::report
