// The largest tensors that were alive when each arena was fullest.
#include <map>

#include "report/model/names.h"
#include "report/model/owners.h"
#include "report/render/rows/owner_columns.h"
#include "report/render/rows/table.h"
#include "report/render/tables/plans.h"
#include "report/strings/units.h"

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
    AddPlace(row, report, subgraph).ShowOnPage("Arena");
    row.Flag("scratch", tensor.is_scratch).Show(" ").ShownAs(tensor.is_scratch ? "scratch" : "");
  });
  table.title = "Largest tensors in each arena, when it was fullest";
  table.rows_in_log = 5;
  return table;
}

std::string HistoryOf(const Report& report, const ArenaInfo& arena, const Screen& screen) {
  std::string text = arena.head_bytes_before == 0
                         ? "The first plan set this size"
                         : "It grew from " + screen.Bytes(arena.head_bytes_before) + " after " +
                               FormatCountOf(arena.grew_after_invokes, "invoke");
  if (arena.input_shape.rank >= 0) text += ", for an input of " + TextOf(arena.input_shape);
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
    screen.Heading("What sets the arena of " + PlaceOf(report, report.owners[arena->owner]) + ": " +
                   screen.Bytes(arena->head_bytes));
    screen.Paragraph(HistoryOf(report, *arena, screen), 2);
    const std::span<const size_t> own = by_subgraph[arena->owner];
    if (!own.empty())
      WriteRows(table, own.first(view.RowsShown(own.size(), table.rows_in_log)), screen);
  }
}

}  // namespace

extern const TableDefinition kTable{.name = "arena-tensors", .make = Make, .write_log = WriteLog};

}  // namespace tfmon::report::tables::arena_tensors
