// Tables as JSON. It is written without a JSON library, because libtfmon.so links this file and
// those bring iostreams and locales.
#include <algorithm>

#include "report/render/rows/build_table.h"
#include "report/render/views.h"
#include "report/strings/escape.h"

namespace tfmon::report {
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
