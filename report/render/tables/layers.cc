// Each step of each subgraph, inside a delegate or not.
#include "report/model/names.h"
#include "report/render/rows/table.h"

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
  row.Text("", PlaceOf(report, layer)).Show("Layer");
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
  row.Bytes("operator_bytes", layer.operator_bytes)
      .ShowOnPage("Operator")
      .BlankIfZero()
      .Help("XNNPACK's structures for it.");
  row.Bytes("total_bytes", layer.TotalBytes())
      .Show("Total")
      .Alias("peak")
      .Help("The sum of the known figures to its left.");
  row.Bytes("alive_bytes", layer.alive_bytes)
      .Show("Alive", 3)
      .BlankIfZero()
      .Alias("tensors")
      .Help(
          "Planned tensors alive at this step: in the workspace if it is delegated, else in the "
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
  const auto size_of = [&](size_t item) {
    return std::pair(report.layers[item].TotalBytes(), report.layers[item].alive_bytes);
  };
  std::stable_sort(table.items.begin(), table.items.end(),
                   [&](size_t a, size_t b) { return size_of(a) > size_of(b); });
  if (!view.options.query.sort.empty() && table.columns.Find(view.options.query.sort))
    table.title = "Layers by " + view.options.query.sort;
  // Unasked, it is not worth the first screen for a model that has next to no weights.
  constexpr int64_t kLeastBytes = 4096;
  if (view.IsWholeLog() && !table.items.empty() && size_of(table.items[0]).first < kLeastBytes)
    table.items.clear();
  return table;
}

}  // namespace

extern const TableDefinition kTable{.name = "layers", .make = Make};

}  // namespace tfmon::report::tables::layers
