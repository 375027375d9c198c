// TFLite Micro's two tables, in the layout of its benchmark. Their CSV has the headings as keys.
#include <array>

#include "report/render/rows/table.h"

namespace tfmon::report {

namespace {

// The share is unknown if either figure is.
Cell& AddPercent(Row& row, std::string_view key, std::optional<int64_t> part,
                 std::optional<int64_t> whole) {
  if (!part || !whole) return row.Decimal(key, std::nullopt, 2);
  return row.Decimal(
      key, *whole > 0 ? 100.0 * static_cast<double>(*part) / static_cast<double>(*whole) : 0, 2);
}

// Shows every column under its key, and titles the table. It is empty if there is nothing to say.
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

}  // namespace
}  // namespace tfmon::report

// TFLite Micro's Arena table: the arenas' two halves.
namespace tfmon::report::tables::arena {
namespace {

struct Item {
  std::string_view title;
  std::string_view json_key;
  std::optional<int64_t> bytes;
};

std::vector<Item> ItemsOf(const MicroTables& micro) {
  return {{"Total", "total_bytes", micro.total_bytes},
          {"Head", "head_bytes", micro.head_bytes},
          {"Tail", "tail_bytes", micro.tail_bytes}};
}

DataTable Make(const View& view) {
  const MicroTables& micro = view.report.micro;
  const auto describe = [&micro](const Item& item, Row& row) {
    row.Text("Arena", item.title).Alias("name");
    row.Bytes("Bytes", item.bytes).Alias("peak");
    AddPercent(row, "% Arena", item.bytes, micro.total_bytes);
  };
  return AsMicroTable(view, "Arena", TableOf(ItemsOf(micro), describe));
}

void AddJson(const View& view, const DataTable& /*table*/, Row& document) {
  Row sizes;
  for (const Item& item : ItemsOf(view.report.micro)) sizes.Bytes(item.json_key, item.bytes);
  document.Object("micro_arena", sizes);
}

}  // namespace

extern const TableDefinition kTable{.name = "arena",
                                    .make = Make,
                                    .queried = Queried::kWhenNamed,
                                    .add_json = AddJson,
                                    .write_log = WriteMicroTable};

}  // namespace tfmon::report::tables::arena

// TFLite Micro's Allocations table: the runtime's own memory, by kind.
namespace tfmon::report::tables::allocations {
namespace {

DataTable Make(const View& view) {
  std::vector<int> ids(kAllocationKindCount);
  std::iota(ids.begin(), ids.end(), 0);
  const auto describe = [&micro = view.report.micro](int id, Row& row) {
    constexpr std::array<std::string_view, kAllocationKindCount> kNames = {
        "Eval tensor data",       "Persistent tensor data",      "Persistent quantization data",
        "Persistent buffer data", "Tensor variable buffer data", "Node and registration array",
        "Operation data"};
    const bool is_known = micro.kinds[id].has_value();
    const KindUsage usage = micro.kinds[id].value_or(KindUsage());
    row.Text("Allocation", kNames[id]).Alias("name");
    row.Index("Id", id).Alias("id");
    row.Bytes("Used", usage.used_bytes).KnownIf(is_known).Alias("peak");
    row.Bytes("Requested", usage.requested_bytes).KnownIf(is_known).Alias("allocated");
    row.Count("Count", usage.count).KnownIf(is_known).Alias("allocations");
    AddPercent(row, "% Memory", usage.used_bytes, micro.memory_bytes).KnownIf(is_known);
  };
  return AsMicroTable(view, "Allocations", TableOf(std::move(ids), describe));
}

void AddJson(const View& /*view*/, const DataTable& table, Row& document) {
  std::vector<Row> rows;
  for (const size_t item : table.items) {
    auto cell = rows.emplace_back(table.row(item)).cells.begin();
    for (const char* key : {"name", "id", "used_bytes", "requested_bytes", "count", "percent"})
      (cell++)->key = key;
  }
  document.List("micro_allocations", rows);
}

}  // namespace

extern const TableDefinition kTable{.name = "allocations",
                                    .make = Make,
                                    .queried = Queried::kWhenNamed,
                                    .add_json = AddJson,
                                    .write_log = WriteMicroTable};

}  // namespace tfmon::report::tables::allocations
