// Tables as CSV.
//
// Several tables share one header. A `table` column names each row's own, and the row is empty in
// the columns of the others, so the result is still rectangular and a column's sum is still right.
#include <algorithm>

#include "report/render/rows/build_table.h"
#include "report/render/views.h"
#include "report/strings/escape.h"

namespace tfmon::report {
namespace {

// Where each of the table's columns stands in `shared`, which gains those that it lacks.
std::vector<size_t> Merge(Row& shared, const DataTable& table) {
  std::vector<size_t> places;
  for (const Cell& column : table.columns.cells) {
    const auto found = std::find_if(shared.cells.begin(), shared.cells.end(),
                                    [&](const Cell& cell) { return cell.key == column.key; });
    places.push_back(found - shared.cells.begin());
    if (found == shared.cells.end()) shared.Text(column.key, "").AbsentIf(true);
  }
  return places;
}

}  // namespace

std::string CsvHeaderOf(const Row& row) {
  Row header;
  for (const Cell& cell : row.cells) header.Text(cell.key, cell.key);
  return CsvOf(header);
}

std::string CsvOf(const Row& row) {
  std::string line;
  for (const Cell& cell : row.cells) {
    if (cell.key.empty()) continue;
    const bool is_quoted = cell.state == Cell::State::kKnown &&
                           (cell.kind == Cell::Kind::kText || !cell.items.empty());
    line.append(is_quoted ? ForCsv(cell.ForMachines()) : cell.ForMachines()) += ',';
  }
  line.back() = '\n';
  return line;
}

std::string RenderCsv(const Report& report, const ViewOptions& options, const TableList& catalog) {
  const View view{report, options, Medium::kMachine};
  const TableList picked =
      Pick(catalog, options.tables.empty() ? std::vector<std::string>{"ops", "arena", "allocations"}
                                           : options.tables);
  Row shared;
  if (picked.size() > 1) shared.Text("table", "");
  if (options.has_process_columns) {
    shared.Text("program", report.program);
    shared.Count("pid", report.pid);
  }
  std::vector<DataTable> tables;
  std::vector<std::vector<size_t>> places;
  for (const TableDefinition* definition : picked) {
    places.push_back(Merge(shared, tables.emplace_back(Build(*definition, view))));
  }

  std::string text = options.has_header ? CsvHeaderOf(shared) : "";
  for (size_t table = 0; table < tables.size(); ++table) {
    Row line = shared;
    if (tables.size() > 1) line.cells[0].text = picked[table]->name;
    for (const size_t item : tables[table].items) {
      Row row = tables[table].row(item);
      for (size_t cell = 0; cell < row.cells.size(); ++cell) {
        line.cells[places[table][cell]] = std::move(row.cells[cell]);
      }
      text += CsvOf(line);
    }
  }
  return text;
}

}  // namespace tfmon::report
