// Prints a table in the layout of TFLite Micro's benchmark.
#include "report/render/tables/micro.h"

namespace tfmon::report {

Cell& AddPercent(Row& row, std::string_view key, std::optional<int64_t> part,
                 std::optional<int64_t> whole) {
  if (!part || !whole) return row.Decimal(key, std::nullopt, 2);
  return row.Decimal(
      key, *whole > 0 ? 100.0 * static_cast<double>(*part) / static_cast<double>(*whole) : 0, 2);
}

DataTable AsMicroTable(const View& view, std::string_view title, DataTable table) {
  for (Cell& column : table.columns.cells) column.Show(column.key);
  table.title =
      std::string(view.medium == Medium::kPage ? "TFLite Micro's table: " : "[[ Table ]]: ")
          .append(title);
  const bool is_unasked = view.medium != Medium::kMachine && view.options.tables.empty();
  if (is_unasked && view.report.attached == Route::kNone) table.items.clear();
  return table;
}

void WriteMicroTable(const View& /*view*/, const DataTable& table, Screen& screen) {
  if (table.items.empty()) return;
  std::vector<Row> rows;
  rows.reserve(table.items.size());
  for (const size_t item : table.items) rows.push_back(table.row(item));
  std::vector<std::string> lines(rows.size() + 1);
  const size_t columns = table.columns.cells.size();
  for (size_t column = 0; column < columns; ++column) {
    std::vector<std::string> cells = {std::string(table.columns.cells[column].key)};
    size_t width = cells[0].size() + (column + 1 == columns ? 1 : 0);
    for (const Row& row : rows)
      width = std::max(width, cells.emplace_back(row.cells[column].ForMachines()).size());
    for (size_t line = 0; line < lines.size(); ++line) {
      if (column > 0) lines[line] += line == 0 ? "   " : " | ";
      lines[line].append(width - cells[line].size(), ' ').append(cells[line]);
    }
  }
  screen.Gap();
  screen.Verbatim(table.title + '\n');
  for (const std::string& line : lines) screen.Verbatim(line + '\n');
}

}  // namespace tfmon::report
