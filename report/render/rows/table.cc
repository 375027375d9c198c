// Chooses and orders a table's rows by their cells, and lays the table out as text.
#include "report/render/rows/table.h"

#include <algorithm>
#include <tuple>

#include "report/model/names.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

struct Condition {
  std::string_view flag;
  std::optional<size_t> column;
  std::vector<std::string> wanted;
  bool matches_substring = false;

  bool IsMetBy(const Cell& cell) const {
    if (cell.kind == Cell::Kind::kList) {
      return std::any_of(cell.items.begin(), cell.items.end(),
                         [&](const Cell& item) { return IsMetBy(item); });
    }
    const std::string text = Lowered(cell.ForMachines());
    return std::any_of(wanted.begin(), wanted.end(), [&](const std::string& one) {
      return matches_substring ? text.find(one) != std::string::npos : text == one;
    });
  }
};

std::vector<Condition> ConditionsOf(const Query& query, const Row& columns) {
  std::vector<Condition> conditions;
  if (!query.HasFilter()) return conditions;
  const auto add = [&](std::string_view flag, std::string_view column, const auto& values,
                       auto text_of) {
    if (values.empty()) return;
    Condition& condition =
        conditions.emplace_back(Condition{flag, columns.Find(column), {}, flag == "--op"});
    for (const auto& value : values) condition.wanted.emplace_back(text_of(value));
  };
  const auto decimal = [](int index) { return std::to_string(index); };
  add("--op", columns.Find("label") ? "label" : "name", query.names, Lowered);
  add("--phase", "phase", query.phases, [](Phase phase) { return NameOf(phase); });
  add("--model", "model", query.models, decimal);
  add("--subgraph", "subgraph", query.subgraphs, decimal);
  add("--node", columns.Find("nodes") ? "nodes" : "node", query.nodes, decimal);
  return conditions;
}

// The smallest comes first.
using SortKey = std::tuple<std::string, int64_t, int64_t, int64_t>;

SortKey SortKeyOf(const Row& row, size_t column) {
  const Cell& cell = row.cells[column];
  if (cell.kind == Cell::Kind::kText) return {cell.text, 0, 0, 0};
  if (cell.kind != Cell::Kind::kIndex) return {"", ~cell.number, 0, 0};
  // A node's number means something only within its model and subgraph.
  const auto outer = [&](std::string_view name) {
    return cell.key == "node" && row.Find(name) ? row[name].number : 0;
  };
  return {"", outer("model"), outer("subgraph"), cell.number};
}

}  // namespace

void Filter(const Query& query, DataTable& table) {
  const std::vector<Condition> conditions = ConditionsOf(query, table.columns);
  if (conditions.empty()) return;
  std::erase_if(table.items, [&](size_t item) {
    const Row row = table.row(item);
    return std::any_of(conditions.begin(), conditions.end(), [&](const Condition& condition) {
      return condition.column && !condition.IsMetBy(row.cells[*condition.column]);
    });
  });
}

void Sort(const Query& query, DataTable& table) {
  if (query.min_bytes > 0 && table.columns.Find("peak")) {
    std::erase_if(table.items,
                  [&](size_t item) { return table.row(item)["peak"].number < query.min_bytes; });
  }
  if (const auto column = table.columns.FindSortColumn(query.sort)) {
    std::vector<std::pair<SortKey, size_t>> keyed;
    keyed.reserve(table.items.size());
    for (const size_t item : table.items)
      keyed.emplace_back(SortKeyOf(table.row(item), *column), item);
    std::sort(keyed.begin(), keyed.end());
    for (size_t rank = 0; rank < keyed.size(); ++rank) table.items[rank] = keyed[rank].second;
  }
  if (query.is_reversed) std::reverse(table.items.begin(), table.items.end());
}

DataTable Build(const TableDefinition& definition, const View& view) {
  DataTable table = definition.make(view);
  const bool is_queried = !view.options.tables.empty() ||
                          definition.queried == Queried::kEverywhere ||
                          (definition.queried == Queried::kInLog && view.medium == Medium::kLog);
  if (!is_queried) return table;
  if (!table.is_queried) {
    Filter(view.options.query, table);
    Sort(view.options.query, table);
  }
  if (view.medium == Medium::kMachine)
    table.items.resize(view.RowsShown(table.items.size(), SIZE_MAX));
  return table;
}

std::vector<std::string> UnservedFlags(const Query& query, const Row& columns) {
  std::vector<std::string> flags;
  for (const Condition& condition : ConditionsOf(query, columns)) {
    if (!condition.column) flags.emplace_back(condition.flag);
  }
  if (query.min_bytes > 0 && !columns.Find("peak")) flags.emplace_back("--min-bytes");
  if (!query.sort.empty() && !columns.FindSortColumn(query.sort))
    flags.push_back("--sort " + query.sort);
  return flags;
}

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

void LeaveOutSmallRows(const View& view, DataTable& table,
                       const std::function<int64_t(size_t item)>& bytes_of) {
  constexpr int64_t kLeastBytes = 1000;
  constexpr size_t kRowsOfAToy = 4;
  const Query& query = view.options.query;
  if (!view.IsWholeLog() || view.options.limit || query.HasFilter() || !query.sort.empty() ||
      query.is_reversed)
    return;
  int64_t largest = 0;
  for (const size_t item : table.items) largest = std::max(largest, bytes_of(item));
  if (largest < kLeastBytes) {
    table.rows_in_log = std::min(table.rows_in_log, kRowsOfAToy);
    return;
  }
  const int64_t least = std::max(kLeastBytes, largest / 1000);
  table.rows_left_out +=
      std::erase_if(table.items, [&](size_t item) { return bytes_of(item) < least; });
}

void WriteRows(const DataTable& table, std::span<const size_t> items, Screen& screen) {
  const std::vector<size_t> shown = ShownColumns(table, Medium::kLog);
  TextTable text;
  text.columns.reserve(shown.size());
  text.rows.reserve(items.size());
  for (const size_t place : shown) {
    const Cell& column = table.columns.cells[place];
    text.columns.push_back({std::string(column.heading),
                            column.IsFigure() ? Column::Kind::kFigure : Column::Kind::kText,
                            column.drop_order});
  }
  for (const size_t item : items) {
    const Row row = table.row(item);
    std::vector<std::string>& line = text.rows.emplace_back();
    line.reserve(shown.size());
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
