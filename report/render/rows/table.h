// What a table's definition is made of, and the options that every view takes.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <numeric>
#include <span>

#include "report/model/frames.h"
#include "report/model/report.h"
#include "report/render/rows/query.h"
#include "report/render/rows/row.h"

namespace tfmon::report {

// The defaults give the library's files.
struct ViewOptions {
  std::vector<std::string> tables;  // Empty: all that have something to say.
  Query query;
  std::optional<size_t> limit;  // Rows of a table. Unset: a few in the log, and all elsewhere.
  Style style;
  FrameResolver resolve_frame;
  bool omits_empty_tables = false;  // Even those that were named.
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
  bool is_json = false;  // It has room for what would not fit a cell of CSV.

  // A log for which no table was named shows only what is worth its lines.
  bool IsWholeLog() const { return medium == Medium::kLog && options.tables.empty(); }
  bool HasSummary() const {
    return options.tables.empty() ||
           std::count(options.tables.begin(), options.tables.end(), "summary") != 0;
  }
  size_t RowsShown(size_t available, size_t by_default) const {
    return std::min(available, options.limit.value_or(by_default));
  }
};

struct DataTable {
  std::string title;
  std::string_view noun = "row";  // As in "... and 3 more rows".
  size_t rows_in_log = 8;
  size_t rows_left_out = 0;    // As too small for the log.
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
// The headings and these rows, in columns.
void WriteRows(const DataTable& table, std::span<const size_t> items, Screen& screen);
// The title, the first rows, and how many more there are. Nothing if it is empty.
void WriteTable(const View& view, const DataTable& table, Screen& screen);

}  // namespace tfmon::report
