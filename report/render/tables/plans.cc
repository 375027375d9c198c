// The tables of tensors, and of the arenas and workspaces that hold them.
#include "report/render/tables/plans.h"

#include <map>

#include "report/model/names.h"
#include "report/render/rows/row.h"
#include "report/render/rows/table.h"
#include "report/strings/units.h"

// Each planned block: its fullest step, the tensors alive then, and the planner's waste.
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
    DataTable tensors = TensorsOf(plan);
    LeaveOutSmallRows(view, tensors,
                      [alive = AliveAtFullest(plan)](size_t one) { return alive[one].bytes; });
    const size_t rows = view.RowsShown(tensors.items.size(), 5);
    WriteRows(tensors, std::span(tensors.items).first(rows), screen);
    screen.More(rows, tensors.items.size() + tensors.rows_left_out, "tensor");
  }
  if (!view.IsWholeLog()) screen.More(shown, items.size(), "plan");
}

}  // namespace

std::string TitleOf(const Report& report, const PlanInfo& plan) {
  return std::string(report::TitleOf(plan.kind)) + " of " +
         DisplayName(report, report.owners[plan.owner]);
}

const LayerInfo* FullestLayerOf(const Report& report, const PlanInfo& plan) {
  const Owner& subgraph = report.owners[plan.owner];
  const auto layer = std::ranges::find_if(report.layers, [&](const LayerInfo& one) {
    return one.model == subgraph.model && one.subgraph == subgraph.subgraph &&
           one.node == plan.FullestNode();
  });
  return layer != report.layers.end() ? &*layer : nullptr;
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
  const LayerInfo* layer = FullestLayerOf(report, plan);
  const std::string place = layer != nullptr         ? layer->Label()
                            : plan.FullestNode() < 0 ? "a step of the delegate's own"
                                                     : "node " + std::to_string(plan.FullestNode());
  return "It is fullest at " + place + ", with " + held + "; the other " + rest +
         " is the planner's waste.";
}

extern const TableDefinition kTable{
    .name = "plans", .make = Make, .write_log = WriteLog, .is_page_table = false};

}  // namespace tfmon::report::tables::plans

// The largest tensors that were alive when each arena was fullest.
namespace tfmon::report::tables::arena_tensors {
namespace {

struct Item {
  size_t subgraph = 0;  // In Report::owners.
  ArenaTensorInfo tensor;
};

std::vector<Item> ItemsOf(const Report& report) {
  std::vector<Item> items;
  for (const ArenaInfo& arena : report.arenas) {
    for (const ArenaTensorInfo& tensor : arena.tensors) items.push_back({arena.owner, tensor});
  }
  return items;
}

DataTable Make(const View& view) {
  DataTable table = TableOf(ItemsOf(view.report), [&report = view.report](const Item& item,
                                                                          Row& row) {
    const ArenaTensorInfo& tensor = item.tensor;
    const Owner& subgraph = report.owners[item.subgraph];
    const Owner producer{
        .kind = OwnerKind::kOp, .name = tensor.producer_name, .node = tensor.producer_node};
    row.Index("model", subgraph.model);
    row.Index("subgraph", subgraph.subgraph);
    row.Index("node", producer.node);
    row.Text("name", producer.name);
    row.Text("tensor", tensor.name)
        .Show("Tensor")
        .ShownAs(NameOrPlaceholder(tensor.name))
        .Alias("name");
    row.Text("shape", TextOf(tensor.shape)).Show("Shape", 1);
    row.Bytes("bytes", tensor.bytes).Show("Size").Alias("peak");
    row.Text("", producer.node < 0 ? "(input)" : LabelOf(producer)).Show("Made by").Alias("label");
    AddDisplayName(row, report, subgraph).ShowOnPage("Arena");
    row.Flag("scratch", tensor.is_scratch).Show(" ").ShownAs(tensor.is_scratch ? "scratch" : "");
  });
  table.title = "Largest tensors in each arena, when it was fullest";
  table.rows_in_log = 5;
  return table;
}

std::string HistoryOf(const Report& report, const ArenaInfo& arena, const Screen& screen) {
  std::string text = report.IsSnapshot() ? "It has this size now"
                     : arena.head_bytes_before == 0
                         ? "The first plan set this size"
                         : "It grew from " + screen.Bytes(arena.head_bytes_before) + " after " +
                               FormatCountOf(arena.grew_after_invokes, "invoke");
  if (arena.input_shape.rank >= 0)
    text += (report.IsSnapshot() ? ", with an input of " : ", for an input of ") +
            TextOf(arena.input_shape);
  for (const PlanInfo& plan : report.plans) {
    if (plan.owner == arena.owner && plan.kind == ListingKind::kArena &&
        plan.bytes == arena.head_bytes) {
      return text + ". " + plans::Explanation(report, plan, screen.style());
    }
  }
  if (arena.fullest_node < 0) return text + ".";
  return text + ". It is fullest at node " + std::to_string(arena.fullest_node) + ", with " +
         FormatCountOf(arena.tensors_alive, "tensor") + ".";
}

// Each arena's rows stand under its own heading.
void WriteLog(const View& view, const DataTable& table, Screen& screen) {
  const Report& report = view.report;
  const std::vector<Item> items = ItemsOf(report);
  std::map<size_t, std::vector<size_t>> by_subgraph;
  for (const size_t item : table.items) by_subgraph[items[item].subgraph].push_back(item);
  const auto arenas = Ranked(report.arenas, [&](const ArenaInfo& arena) {
    const bool is_filtered_out =
        table.items.size() < items.size() && !by_subgraph.contains(arena.owner);
    return is_filtered_out ? 0 : arena.head_bytes.value_or(0);
  });
  for (const ArenaInfo* arena : std::span(arenas).first(view.RowsShown(arenas.size(), 2))) {
    screen.Heading("What sets the arena of " + DisplayName(report, report.owners[arena->owner]) +
                   ": " + screen.Bytes(arena->head_bytes));
    screen.Paragraph(HistoryOf(report, *arena, screen), 2);
    DataTable own{.items = by_subgraph[arena->owner]};
    LeaveOutSmallRows(view, own, [&](size_t item) { return items[item].tensor.bytes; });
    own.items.resize(view.RowsShown(own.items.size(), table.rows_in_log));
    if (!own.items.empty()) WriteRows(table, own.items, screen);
  }
}

}  // namespace

extern const TableDefinition kTable{.name = "arena-tensors", .make = Make, .write_log = WriteLog};

}  // namespace tfmon::report::tables::arena_tensors

// Each subgraph's arenas, when they were largest.
namespace tfmon::report::tables::subgraphs {
namespace {

// People also see the subgraphs that have no arena, after the others.
std::vector<ArenaInfo> WithEverySubgraph(const Report& report) {
  std::vector<ArenaInfo> arenas = report.arenas;
  std::vector<bool> has_arena(report.owners.size());
  for (const ArenaInfo& arena : arenas) has_arena[arena.owner] = true;
  for (size_t owner = 0; owner < report.owners.size(); ++owner) {
    if (report.owners[owner].kind == OwnerKind::kSubgraph && !has_arena[owner])
      arenas.push_back({.owner = owner});
  }
  return arenas;
}

DataTable Make(const View& view) {
  const Report& report = view.report;
  std::vector<ArenaInfo> arenas =
      view.medium == Medium::kMachine ? report.arenas : WithEverySubgraph(report);
  // With just one subgraph, the summary and the Arena table say it all.
  if (view.IsWholeLog() && arenas.size() == 1) arenas.clear();
  DataTable table = TableOf(std::move(arenas), [&report](const ArenaInfo& arena, Row& row) {
    const Owner& subgraph = report.owners[arena.owner];
    const bool has_none = arena.total_bytes == 0;
    const bool knows_plan = arena.head_bytes.has_value();
    row.Index("model", subgraph.model);
    row.Index("subgraph", subgraph.subgraph);
    AddDisplayName(row, report, subgraph).Show("Subgraph").Alias("label");
    row.Text("name", subgraph.name).Show("Name", 1);
    row.Count("", subgraph.calls).Show("Invokes").Alias("calls").BlankIf(report.IsSnapshot());
    row.Bytes("total_bytes", arena.total_bytes).Show("Arena").BlankIf(has_none).Alias("peak");
    row.Bytes("head_bytes", arena.head_bytes).Show("Head", 2).BlankIf(has_none);
    row.Bytes("tail_bytes", arena.tail_bytes).Show("Tail", 3).BlankIf(has_none);
    row.Bytes("head_bytes_before", arena.head_bytes_before)
        .KnownIf(knows_plan && !report.IsSnapshot());
    row.Count("grew_after_invokes", arena.grew_after_invokes)
        .KnownIf(knows_plan && !report.IsSnapshot());
    row.Text("input_shape", TextOf(arena.input_shape));
    row.Index("fullest_node", arena.fullest_node).ShowOnPage("Fullest at node");
    row.Count("tensors_alive", arena.tensors_alive)
        .KnownIf(knows_plan)
        .ShowOnPage("Tensors then")
        .BlankIf(has_none);
  });
  table.title = "Subgraphs";
  table.noun = "subgraph";
  return table;
}

}  // namespace

extern const TableDefinition kTable{.name = "subgraphs", .make = Make, .json_key = "arenas"};

}  // namespace tfmon::report::tables::subgraphs

// Dynamic tensors, largest first.
namespace tfmon::report::tables::tensors {
namespace {

DataTable Make(const View& view) {
  const Report& report = view.report;
  DataTable table = TableOf(report.tensors, [&report](const DynamicTensor& tensor, Row& row) {
    AddOwner(row, report.owners[tensor.owner]);
    row.Text("tensor", tensor.name)
        .Show("Tensor")
        .ShownAs(NameOrPlaceholder(tensor.name))
        .Alias("name");
    AddDisplayName(row, report, report.owners[tensor.owner]).Show("Op");
    row.Text("shape", TextOf(tensor.shape)).Show("Shape", 1).Help("When it was largest");
    row.Bytes("largest_bytes", tensor.largest_bytes).Show("Largest").Alias("tensors");
    AddFigures(row, tensor.figures);
    row["allocations"].Show("Allocs", 3).Position(1);
    row.Bytes("bytes_at_peak", tensor.figures.bytes_at_peak)
        .Show("At peak", 2)
        .BlankIfZero()
        .Alias("at-peak")
        .Help("Held at the run's peak");
    if (!report.IsSnapshot()) return;
    for (const char* key : {"largest_bytes", "allocations", "frees", "allocated_bytes",
                            "peak_bytes", "bytes_at_peak"})
      row[key].KnownIf(false).Show("");
    row["live_bytes"].Show("Size");
  });
  LeaveOutSmallRows(view, table, [&](size_t item) { return report.tensors[item].largest_bytes; });
  table.title = "Largest dynamic tensors";
  table.noun = "tensor";
  return table;
}

}  // namespace

extern const TableDefinition kTable{.name = "tensors", .make = Make};

}  // namespace tfmon::report::tables::tensors

// Resource variables, and the buffers that the program gave to tensors.
namespace tfmon::report::tables::holdings {
namespace {

DataTable Make(const View& view) {
  const Report& report = view.report;
  DataTable table = TableOf(report.holdings, [&report](const HoldingInfo& holding, Row& row) {
    const Owner& subgraph = report.owners[holding.owner];
    row.Index("model", subgraph.model);
    row.Index("subgraph", subgraph.subgraph);
    row.Text("name", holding.name).Show("Name").ShownAs(NameOrPlaceholder(holding.name));
    row.Bytes("bytes", holding.bytes).Show("Size").Alias("peak");
    row.Text("kind", NameOf(holding.detail))
        .Show("Among", 1)
        .ShownAs(std::string(TitleOf(holding.detail)));
    AddDisplayName(row, report, subgraph).Show("First used by", 2);
  });
  LeaveOutSmallRows(view, table, [&](size_t item) { return report.holdings[item].bytes; });
  table.title = "Variables and tensor buffers";
  return table;
}

}  // namespace

extern const TableDefinition kTable{.name = "holdings", .make = Make};

}  // namespace tfmon::report::tables::holdings
