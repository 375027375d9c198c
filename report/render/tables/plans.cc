// Each planned block: its fullest step, the tensors alive then, and the planner's waste.
#include "report/render/tables/plans.h"

#include "report/model/names.h"
#include "report/strings/units.h"

namespace tfmon::report::tables::plans {
namespace {

std::vector<PlanTensor> AliveAtFullest(const PlanInfo& plan) {
  std::vector<PlanTensor> alive;
  std::copy_if(plan.tensors.begin(), plan.tensors.end(), std::back_inserter(alive),
               [&](const PlanTensor& tensor) { return plan.IsAliveAtFullest(tensor); });
  return alive;
}

DataTable TensorsOf(const PlanInfo& plan) {
  return TableOf(AliveAtFullest(plan), [](const PlanTensor& tensor, Row& row) {
    row.Text("tensor", tensor.name).Show("Tensor").ShownAs(NameOrPlaceholder(tensor));
    row.Index("node", tensor.node).Show("Made by node").Position(1);
    row.Bytes("bytes", tensor.bytes).Show("Size");
    row.Bytes("offset", tensor.offset);
    row.Flag("scratch", tensor.is_scratch);
  });
}

DataTable Make(const View& view) {
  DataTable table = TableOf(view.report.plans, [&view](const PlanInfo& plan, Row& row) {
    const Owner& subgraph = view.report.owners[plan.owner];
    row.Index("model", subgraph.model);
    row.Index("subgraph", subgraph.subgraph);
    row.Text("kind", NameOf(plan.kind)).Alias("name");
    row.Bytes("bytes", plan.bytes).Alias("peak");
    row.Index("fullest_node", plan.FullestNode()).Alias("node");
    row.Bytes("fullest_bytes", plan.FullestBytes());
    row.Bytes("waste_bytes", plan.WasteBytes());
    row.Flag("preserved", plan.is_preserved);
    const DataTable tensors = TensorsOf(plan);
    std::vector<Row> rows;
    std::vector<std::string> names;
    for (const size_t item : tensors.items) {
      rows.push_back(tensors.row(item));
      names.push_back(rows.back()["tensor"].ForPeople({}));
    }
    view.is_json ? row.List("tensors", std::move(rows)) : row.List("tensors", names);
  });
  table.title = "Plans";
  return table;
}

void WriteLog(const View& view, const DataTable& table, Screen& screen) {
  const Report& report = view.report;
  std::vector<size_t> items = table.items;
  if (view.IsWholeLog()) {
    // `arena-tensors` has the arenas, with their shapes and histories.
    std::erase_if(items, [&](size_t item) {
      const PlanInfo& plan = report.plans[item];
      return plan.kind == ListingKind::kArena || plan.bytes < report.plans[0].bytes / 100;
    });
  }
  const size_t shown = view.RowsShown(items.size(), view.IsWholeLog() ? 2 : 8);
  for (const size_t item : std::span(items).first(shown)) {
    const PlanInfo& plan = report.plans[item];
    screen.Heading("What sets the " + TitleOf(report, plan) + ": " + screen.Bytes(plan.bytes));
    screen.Paragraph(Explanation(report, plan, screen.style()), 2);
    const DataTable tensors = TensorsOf(plan);
    const size_t rows = view.RowsShown(tensors.items.size(), 5);
    WriteRows(tensors, std::span(tensors.items).first(rows), screen);
    screen.More(rows, tensors.items.size(), "tensor");
  }
  if (!view.IsWholeLog()) screen.More(shown, items.size(), "plan");
}

}  // namespace

std::string TitleOf(const Report& report, const PlanInfo& plan) {
  return std::string(report::TitleOf(plan.kind)) + " of " +
         PlaceOf(report, report.owners[plan.owner]);
}

std::string Explanation(const Report& report, const PlanInfo& plan, const Style& style) {
  const auto count =
      std::count_if(plan.tensors.begin(), plan.tensors.end(),
                    [&](const auto& tensor) { return plan.IsAliveAtFullest(tensor); });
  const std::string held =
      style.Bytes(plan.FullestBytes()) + " in " + FormatCountOf(count, "tensor");
  const std::string rest = style.Bytes(plan.WasteBytes());
  if (plan.kind == ListingKind::kPersistent)
    return "It holds " + held + " for the interpreter's life; " + rest + " is unused.";
  if (plan.is_preserved) {
    return "No tensor's place is used again, as with preserve_all_tensors: it holds " + held +
           ", and " + rest + " is unused.";
  }
  const Owner& subgraph = report.owners[plan.owner];
  const auto layer = std::find_if(report.layers.begin(), report.layers.end(), [&](const auto& one) {
    return one.model == subgraph.model && one.subgraph == subgraph.subgraph &&
           one.node == plan.FullestNode();
  });
  std::string place =
      layer != report.layers.end() ? layer->Label() : "node " + std::to_string(plan.FullestNode());
  if (layer == report.layers.end() && plan.FullestNode() < 0)
    place = "a step of the delegate's own";
  return "It is fullest at " + place + ", with " + held + "; the other " + rest +
         " is the planner's waste.";
}

extern const TableDefinition kTable{
    .name = "plans", .make = Make, .write_log = WriteLog, .is_page_table = false};

}  // namespace tfmon::report::tables::plans
