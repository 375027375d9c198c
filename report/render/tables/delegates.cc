// The original nodes that each delegate node replaced.
#include <set>
#include <tuple>

#include "report/model/names.h"
#include "report/render/rows/owner_columns.h"
#include "report/render/rows/table.h"
#include "report/strings/escape.h"
#include "report/strings/units.h"

namespace tfmon::report::tables::delegates {
namespace {

// "0-3, 7, 9-12".
std::string RangesOf(std::vector<int> nodes) {
  std::sort(nodes.begin(), nodes.end());
  std::string text;
  for (size_t first = 0, last = 0; first < nodes.size(); first = ++last) {
    while (last + 1 < nodes.size() && nodes[last + 1] == int64_t{nodes[last]} + 1) ++last;
    text.append(first == 0 ? "" : ", ").append(std::to_string(nodes[first]));
    if (last > first) text.append("-").append(std::to_string(nodes[last]));
  }
  return text;
}

// One for each node, whichever of its phases ran.
std::vector<Owner> DelegateNodes(const Report& report) {
  std::set<std::tuple<int, int, int, std::string_view>> seen;
  std::vector<Owner> nodes;
  for (const Owner& owner : report.owners) {
    if (!owner.replaced_nodes.empty() &&
        seen.emplace(owner.model, owner.subgraph, owner.node, owner.name).second) {
      nodes.emplace_back(owner).phase = Phase::kInvoke;
    }
  }
  return nodes;
}

DataTable Make(const View& view) {
  DataTable table =
      TableOf(DelegateNodes(view.report), [&report = view.report](const Owner& node, Row& row) {
        row.Index("model", node.model);
        row.Index("subgraph", node.subgraph);
        row.Index("node", node.node);
        row.Text("name", node.name);
        AddPlace(row, report, node).Show("Delegate").Alias("label");
        row.List("replaced_nodes", node.replaced_nodes)
            .Show("Replaced nodes")
            .ShownAs(RangesOf(node.replaced_nodes));
      });
  table.title = "Delegates";
  return table;
}

// A list of nodes can take several lines.
void WriteLog(const View& view, const DataTable& table, Screen& screen) {
  if (table.items.empty()) return;
  screen.Heading(table.title);
  const size_t shown = view.RowsShown(table.items.size(), table.rows_in_log);
  for (const size_t item : std::span(table.items).first(shown)) {
    const Row row = table.row(item);
    const Cell& nodes = row["replaced_nodes"];
    const std::string text = row["label"].text + " replaced " +
                             FormatCountOf(nodes.number, "node") + ": " +
                             nodes.ForPeople(screen.style());
    screen.Paragraph(view.options.limit ? text : Shorten(text, 3 * screen.style().width), 2);
  }
  screen.More(shown, table.items.size(), "delegate node");
}

}  // namespace

extern const TableDefinition kTable{.name = "delegates", .make = Make, .write_log = WriteLog};

}  // namespace tfmon::report::tables::delegates
