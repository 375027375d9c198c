// Picks tables by name, and lays one out as text.
#include "report/render/rows/table.h"

namespace tfmon::report {

TableList Pick(const TableList& catalog, const std::vector<std::string>& names) {
  if (names.empty()) return catalog;
  TableList picked;
  for (const std::string& name : names) {
    for (const TableDefinition* definition : catalog) {
      if (definition->name == name) picked.push_back(definition);
    }
  }
  return picked;
}

std::vector<size_t> ShownColumns(const DataTable& table, Medium medium) {
  std::vector<size_t> shown;
  const std::vector<Cell>& cells = table.columns.cells;
  for (size_t place = 0; place < cells.size(); ++place) {
    const Cell& cell = cells[place];
    if (!cell.heading.empty() && (!cell.is_page_only || medium == Medium::kPage))
      shown.push_back(place);
  }
  std::sort(shown.begin(), shown.end(), [&](size_t a, size_t b) {
    return std::pair(cells[a].position, a) < std::pair(cells[b].position, b);
  });
  return shown;
}

void WriteRows(const DataTable& table, std::span<const size_t> items, Screen& screen) {
  const std::vector<size_t> shown = ShownColumns(table, Medium::kLog);
  TextTable text;
  for (const size_t place : shown) {
    const Cell& column = table.columns.cells[place];
    text.columns.push_back({std::string(column.heading),
                            column.IsFigure() ? Column::Kind::kFigure : Column::Kind::kText,
                            column.drop_order});
  }
  for (const size_t item : items) {
    const Row row = table.row(item);
    std::vector<std::string>& line = text.rows.emplace_back();
    for (const size_t place : shown) line.push_back(row.cells[place].ForPeople(screen.style()));
  }
  screen.Table(std::move(text));
}

void WriteTable(const View& view, const DataTable& table, Screen& screen) {
  if (table.items.empty()) return;
  const size_t shown = table.ignores_limit ? table.items.size()
                                           : view.RowsShown(table.items.size(), table.rows_in_log);
  screen.Heading(table.title);
  WriteRows(table, std::span(table.items).first(shown), screen);
  screen.More(shown, table.items.size() + table.rows_left_out, table.noun);
}

}  // namespace tfmon::report
