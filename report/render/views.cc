#include "report/render/views.h"

#include <algorithm>

#include "report/model/names.h"
#include "report/render/rows/table.h"
#include "report/strings/escape.h"
#include "report/strings/units.h"

// Tables as the log, and the whole report in one line.
namespace tfmon::report {

std::string RenderLog(const Report& report, const ViewOptions& options, const TableList& catalog) {
  const View view{report, options, Medium::kLog};
  Screen screen(options.style);
  for (const TableDefinition* definition : Pick(catalog, options.tables)) {
    const size_t before = screen.size();
    const auto write = definition->write_log != nullptr ? definition->write_log : WriteTable;
    write(view, Build(*definition, view), screen);
    if (screen.size() > before || view.IsWholeLog()) continue;
    const bool is_filtered = options.query.HasFilter() || options.query.min_bytes > 0;
    screen.Gap();
    screen.Paragraph(std::string(is_filtered ? "No row matches in" : "This capture has nothing for")
                         .append(" the table '")
                         .append(definition->name) +
                     "'.");
  }
  return screen.Take();
}

std::string RenderOneLine(const Report& report) {
  const bool is_whole = report.footprint.is_measured && !report.Has(Limitation::kProcUnreadable);
  std::string line = !report.needs.footprint_bytes
                         ? "footprint unknown"
                         : (is_whole ? "needs " : "needs at least ") +
                               FormatBytes(report.needs.footprint_bytes.value_or(0));
  if (!report.sees_malloc) line += "; malloc was not seen";
  if (report.attached == Route::kNone) line += "; no ops seen";
  const auto leak =
      std::ranges::find_if(report.findings, [](const Finding& one) { return one.kind->is_leak; });
  if (leak == report.findings.end())
    return line + "; leaks: " + std::string(NameOf(report.leaks.answer));
  return line + "; " + Shorten(ForTerminal(HeadlineOf(report, *leak)), 120);
}

// Tables as CSV.
//
// Several tables share one header. A `table` column names each row's own, and the row is empty in
// the columns of the others, so the result is still rectangular and a column's sum is still right.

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

// Tables as JSON. It is written without a JSON library, because libtfmon.so links this file and
// those bring iostreams and locales.

namespace {

void AppendValue(std::string& out, const Cell& cell);

void AppendObject(std::string& out, const std::vector<Cell>& members) {
  out += '{';
  for (const Cell& member : members) {
    if (member.key.empty()) continue;
    out.append(out.back() == '{' ? "\"" : ", \"").append(member.key).append("\": ");
    AppendValue(out, member);
  }
  out += '}';
}

void AppendValue(std::string& out, const Cell& cell) {
  if (cell.state != Cell::State::kKnown) {
    out += "null";
  } else if (cell.IsFigure()) {
    out += cell.ForMachines();
  } else if (cell.kind == Cell::Kind::kText) {
    out += ForJson(cell.text);
  } else if (cell.kind == Cell::Kind::kObject) {
    AppendObject(out, cell.items);
  } else {
    out += '[';
    for (const Cell& item : cell.items) {
      if (out.back() != '[') out += ", ";
      AppendValue(out, item);
    }
    out += ']';
  }
}

}  // namespace

void JsonDocument::AddKey(std::string_view key) {
  text_.append(text_.empty() ? "{\n  \"" : ",\n  \"").append(key).append("\": ");
}

void JsonDocument::AddLines(size_t count, const std::function<void(size_t)>& append) {
  text_ += '[';
  for (size_t index = 0; index < count; ++index) {
    text_ += index == 0 ? "\n    " : ",\n    ";
    append(index);
  }
  text_ += count == 0 ? "]" : "\n  ]";
}

void JsonDocument::AddMembers(const Row& members) {
  for (const Cell& member : members.cells) {
    AddKey(member.key);
    if (member.kind == Cell::Kind::kList && !member.items.empty() &&
        member.items[0].kind == Cell::Kind::kObject) {
      AddLines(member.items.size(), [&](size_t index) { AppendValue(text_, member.items[index]); });
    } else {
      AppendValue(text_, member);
    }
  }
}

void JsonDocument::AddTable(std::string_view key, const DataTable& table) {
  AddKey(key);
  AddLines(table.items.size(),
           [&](size_t index) { AppendObject(text_, table.row(table.items[index]).cells); });
}

std::string JsonDocument::Finish() { return std::move(text_ += "\n}\n"); }

std::string RenderJson(const Report& report, const ViewOptions& options, const TableList& catalog) {
  const View view{.report = report, .options = options, .is_json = true};
  JsonDocument json;
  for (const TableDefinition* definition : Pick(catalog, options.tables)) {
    const DataTable table = Build(*definition, view);
    if (definition->add_json != nullptr) {
      Row members;
      definition->add_json(view, table, members);
      json.AddMembers(members);
    } else {
      std::string key(definition->json_key.empty() ? definition->name : definition->json_key);
      std::replace(key.begin(), key.end(), '-', '_');
      json.AddTable(key, table);
    }
  }
  return json.Finish();
}

}  // namespace tfmon::report
