// Writes each table's columns, and then its rows as they are made, so that none is held in memory.
#include "report/page/tables.h"

#include <ostream>

#include "report/render/rows/table.h"
#include "report/strings/escape.h"

namespace tfmon::report {
namespace {

constexpr std::string_view kBlank = R"("")";

std::string_view FormatOf(const Cell& column) {
  if (column.kind == Cell::Kind::kBytes) return "bytes";
  if (column.kind == Cell::Kind::kIndex) return "index";
  return column.IsFigure() ? "count" : "text";
}

// A number for the page to format, a text, or a figure as [what it sorts by, its text].
std::string JsonOf(const Cell& cell) {
  const bool is_plain =
      cell.state == Cell::State::kKnown && !cell.shown && cell.kind != Cell::Kind::kLiteral;
  if (cell.IsFigure() && is_plain) return std::to_string(cell.number);
  std::string text = ForJson(PageText(cell.ForPeople({})));
  if (!cell.IsFigure() || text == kBlank) return text;
  return "[" + std::to_string(cell.number) + "," + text + "]";
}

void WriteVariant(std::string_view title, const DataTable& table, std::ostream& out) {
  const std::vector<size_t> shown = ShownColumns(table, Medium::kPage);
  out << R"({"title":)" << ForJson(title) << R"(,"columns":[)";
  for (const size_t place : shown) {
    const Cell& column = table.columns.cells[place];
    out << (place == shown[0] ? "" : ",") << R"({"key":)" << ForJson(column.key) << R"(,"heading":)"
        << ForJson(column.heading) << R"(,"help":)" << ForJson(column.help) << R"(,"format":)"
        << ForJson(FormatOf(column)) << "}";
  }
  out << R"(],"rows":[)";
  for (const size_t item : table.items) {
    const Row row = table.row(item);
    std::string line = item == table.items[0] ? "\n[" : ",\n[";
    size_t end = line.size();  // A row leaves out its last cells if they are blank.
    for (const size_t place : shown) {
      const std::string cell = JsonOf(row.cells[place]);
      line.append(place == shown[0] ? "" : ",").append(cell);
      if (cell != kBlank) end = line.size();
    }
    out << std::string_view(line).substr(0, end) << "]";
  }
  out << "]}";
}

}  // namespace

std::string PageText(std::string_view raw, size_t width) {
  return Shorten(ForTerminal(raw), width);
}

void WritePageTables(const Report& report, std::ostream& out, const TableList& catalog,
                     const FrameResolver& resolve_frame) {
  const char* separator = "";
  out << "[";
  for (const TableDefinition* definition : catalog) {
    if (!definition->is_page_table) continue;
    ViewOptions options{.resolve_frame = resolve_frame};
    const View view{report, options, Medium::kPage};
    const DataTable table = Build(*definition, view);
    if (table.items.empty()) continue;
    out << separator << R"({"name":)" << ForJson(definition->name) << R"(,"title":)"
        << ForJson(PageText(table.title)) << R"(,"variants":[)";
    WriteVariant("Each node", table, out);
    if (definition->can_group) {
      for (const auto& [title, grouping] :
           {std::pair{"By type", Grouping::kType}, std::pair{"By phase", Grouping::kPhase}}) {
        options.query.grouping = grouping;
        WriteVariant(title, Build(*definition, view), out << ",");
      }
    }
    out << "]}";
    separator = ",\n";
  }
  out << "]";
}

}  // namespace tfmon::report
