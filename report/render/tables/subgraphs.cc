// Each subgraph's arenas, when they were largest.
#include "report/model/names.h"
#include "report/render/rows/owner_columns.h"
#include "report/render/rows/table.h"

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
  // With just one, the summary and the Arena table say it all.
  if (view.IsWholeLog() && arenas.size() == 1) arenas.clear();
  DataTable table = TableOf(std::move(arenas), [&report](const ArenaInfo& arena, Row& row) {
    const Owner& subgraph = report.owners[arena.owner];
    const bool has_none = arena.total_bytes == 0;
    const bool knows_plan = arena.head_bytes.has_value();
    row.Index("model", subgraph.model);
    row.Index("subgraph", subgraph.subgraph);
    AddPlace(row, report, subgraph).Show("Subgraph").Alias("label");
    row.Text("name", subgraph.name).Show("Name", 1);
    row.Count("", subgraph.calls).Show("Invokes").Alias("calls");
    row.Bytes("total_bytes", arena.total_bytes).Show("Arena").BlankIf(has_none).Alias("peak");
    row.Bytes("head_bytes", arena.head_bytes).Show("Head", 2).BlankIf(has_none);
    row.Bytes("tail_bytes", arena.tail_bytes).Show("Tail", 3).BlankIf(has_none);
    row.Bytes("head_bytes_before", arena.head_bytes_before).KnownIf(knows_plan);
    row.Count("grew_after_invokes", arena.grew_after_invokes).KnownIf(knows_plan);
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
