// The tables of models and their layers.
#include <set>
#include <tuple>

#include "report/model/names.h"
#include "report/render/rows/row.h"
#include "report/render/rows/table.h"
#include "report/strings/escape.h"
#include "report/strings/units.h"

// Each step of each subgraph, inside a delegate or not.
namespace tfmon::report::tables::layers {
namespace {

void Describe(const Report& report, const LayerInfo& layer, Row& row) {
  row.Index("model", layer.model);
  row.Index("subgraph", layer.subgraph);
  row.Index("node", layer.node);
  row.Text("name", layer.name);
  row.List("nodes", layer.nodes).ShowOnPage("Nodes").Position(1);
  row.Text("output", layer.output).Show("Output", 2).Position(2);
  row.Index("delegate_node", layer.delegate_node);
  row.Text("", DisplayName(report, layer)).Show("Layer");
  row.Text("", layer.Label() + ' ' + layer.output).Alias("label");
  row.Bytes("weights_bytes", layer.weights_bytes)
      .Show("Weights", 1)
      .BlankIfZero()
      .Help("Its constants, as the model stores them.");
  row.Bytes("packed_bytes", layer.packed_bytes)
      .Show("Packed", 1)
      .BlankIfZero()
      .Help("XNNPACK's own form of its weights. Unknown if they are in a weight cache.");
  row.Bytes("copy_bytes", layer.copy_bytes)
      .Show("Copies", 1)
      .BlankIfZero()
      .Help("Dense, dequantised or transposed copies of its weights.");
  row.Bytes("indirection_bytes", layer.indirection_bytes)
      .Show("Indirection", 1)
      .BlankIfZero()
      .Help("XNNPACK's tables of pointers for each output pixel.");
  row.Bytes("scratch_bytes", layer.scratch_bytes)
      .Show("Scratch", 1)
      .BlankIfZero()
      .Help("Its temporaries, in the arena or the workspace.");
  row.Bytes("output_bytes", layer.output_bytes)
      .KnownIf(!report.IsSnapshot() || layer.alive_bytes || layer.output_bytes != 0)
      .Show("Writes", 1)
      .BlankIfZero()
      .Help("The tensors that it writes. Planned ones share their space with other layers'.");
  row.Bytes("operator_bytes", layer.operator_bytes)
      .ShowOnPage("Operator")
      .BlankIfZero()
      .Help("XNNPACK's structures for it.");
  row.Bytes("total_bytes", layer.TotalBytes())
      .Show("Total")
      .Alias("peak")
      .Help("The sum of the known figures to its left.");
  row.Bytes("alive_bytes", layer.alive_bytes)
      .Show("In use", 3)
      .BlankIfZero()
      .Alias("tensors")
      .Help(
          "Planned tensors in use at this step: in the workspace if it is delegated, else in the "
          "arena.");
}

DataTable Make(const View& view) {
  const Report& report = view.report;
  DataTable table = TableOf(
      report.layers, [&report](const LayerInfo& layer, Row& row) { Describe(report, layer, row); });
  table.title = view.medium == Medium::kLog ? "Largest layers" : "Layers";
  table.noun = "layer";
  table.rows_in_log = view.IsWholeLog() ? 5 : 15;
  if (view.medium == Medium::kMachine) return table;
  std::vector<std::pair<int64_t, int64_t>> sizes;
  sizes.reserve(report.layers.size());
  for (const LayerInfo& layer : report.layers)
    sizes.emplace_back(layer.TotalBytes(), layer.alive_bytes.value_or(-1));
  std::stable_sort(table.items.begin(), table.items.end(),
                   [&](size_t a, size_t b) { return sizes[a] > sizes[b]; });
  if (table.columns.FindSortColumn(view.options.query.sort))
    table.title = "Layers by " + view.options.query.sort;
  // Unless it is named, this table is left out for a model that has next to no weights.
  constexpr int64_t kLeastBytes = 4096;
  if (view.IsWholeLog() && !table.items.empty() && sizes[table.items[0]].first < kLeastBytes)
    table.items.clear();
  LeaveOutSmallRows(view, table, [&](size_t item) { return sizes[item].first; });
  return table;
}

}  // namespace

extern const TableDefinition kTable{.name = "layers", .make = Make};

}  // namespace tfmon::report::tables::layers

// The original nodes that each delegate node replaced.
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
        AddDisplayName(row, report, node).Show("Delegate").Alias("label");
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

// Each model's name, size, interpreters and invokes.
namespace tfmon::report::tables::models {
namespace {

DataTable Make(const View& view) {
  const Report& report = view.report;
  std::vector<std::pair<int, ModelInfo>> numbered;
  numbered.reserve(report.models.size());
  for (const ModelInfo& model : report.models) numbered.emplace_back(numbered.size(), model);
  DataTable table = TableOf(std::move(numbered), [&report](const auto& item, Row& row) {
    const auto& [number, model] = item;
    row.Index("model", number).Show("Model");
    row.Text("path", model.path);
    const std::string& name = model.path.empty() ? model.name : model.path;
    row.Text("", model.versions > 1 ? FormatCountOf(model.versions, "model") + " in turn" +
                                          (name.empty() ? "" : ": " + name)
                                    : name)
        .Show("File or name")
        .Position(3)
        .Alias("name");
    row.Text("fingerprint", model.fingerprint == 0 ? "" : FormatHex(model.fingerprint));
    AddCycles(row, report, model.cycles);
    row.Text("name", model.name);
    row.Bytes("file_bytes", model.file_bytes).Show("Size", 2).Position(2).Alias("peak");
    row.Count("versions", model.versions);
    row["invokes"].Show("Invokes").Position(1).BlankIf(report.IsSnapshot());
    Cell& interpreters =
        row[report.IsSnapshot() ? "interpreters_alive" : "interpreters_created"].Show(
            "Interpreters", 1);
    // The hooks count an interpreter only when it ends.
    if (!report.KnowsInterpreters()) interpreters.ShownAs("unknown");
  });
  table.title = "Models";
  table.noun = "model";
  return table;
}

}  // namespace

extern const TableDefinition kTable{.name = "models", .make = Make, .queried = Queried::kWhenNamed};

}  // namespace tfmon::report::tables::models
