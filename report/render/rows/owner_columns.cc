// Adds the cells of an owner, of its figures and of cycles to a row.
#include "report/render/rows/owner_columns.h"

#include "report/model/names.h"

namespace tfmon::report {

void AddOwner(Row& row, const Owner& owner) {
  const bool has_phase =
      owner.IsOp() && (owner.grouping == Grouping::kNone || owner.grouping == Grouping::kPhase);
  row.Index("model", owner.model);
  row.Index("subgraph", owner.subgraph);
  row.Index("node", owner.node);
  row.Text("name", owner.name);
  row.Text("phase", has_phase ? NameOf(owner.phase) : "");
  row.Text("label", LabelOf(owner));
}

Cell& AddPlace(Row& row, const Report& report, const Owner& owner) {
  return row.Text("", PlaceOf(report, owner));
}

void AddFigures(Row& row, const Figures& figures, bool is_known) {
  row.Count("allocations", figures.allocations).KnownIf(is_known);
  row.Count("frees", figures.frees).KnownIf(is_known);
  row.Bytes("allocated_bytes", figures.allocated_bytes).KnownIf(is_known).Alias("allocated");
  row.Bytes("live_bytes", figures.live_bytes).KnownIf(is_known).Alias("live");
  row.Bytes("peak_bytes", figures.peak_bytes).KnownIf(is_known).Alias("peak");
}

void AddCycles(Row& row, const Cycles& cycles) {
  row.Count("invokes", cycles.invokes).Alias("calls");
  row.Count("steady_invokes", cycles.steady_invokes);
  row.Count("interpreters_created", cycles.interpreters_created);
  row.Count("interpreters_ended", cycles.interpreters_ended);
}

}  // namespace tfmon::report
