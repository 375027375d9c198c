// The columns of an owner's row, and the summing of ops into groups.
#include "report/render/tables/op_rows.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "report/model/names.h"
#include "report/model/owners.h"
#include "report/render/rows/build_table.h"
#include "report/render/rows/owner_columns.h"

namespace tfmon::report {
namespace {

struct Layout {
  std::string_view heading;
  bool is_grouped = false;
  bool shows_model = false;
  bool shows_subgraph = false;
};

void Describe(const Report& report, const Layout& layout, const Owner& owner, Row& row) {
  const bool sees_heap = report.sees_malloc;
  AddOwner(row, owner);
  row["label"].Show(layout.heading).Position(-1);
  if (layout.shows_model) row["model"].Show("Model");
  if (layout.shows_subgraph) row["subgraph"].Show("Subgraph");
  if (!layout.is_grouped) row["phase"].ShowOnPage("Phase");
  row.Text("kind", NameOf(owner.kind));
  row.Count("calls", owner.calls)
      .Show("Calls", 3)
      .BlankIf(!owner.IsOp() && owner.kind != OwnerKind::kScope);

  AddFigures(row, owner.heap, sees_heap);
  row["allocations"].Show("Allocs", 1).Help("Heap blocks, over the whole run");
  row["allocated_bytes"].Show("Allocated", 5).Help("Heap bytes, over the whole run");
  // The queries `live` and `peak` include tensors and arenas; see the last cells.
  row["live_bytes"].Show("Live", 4).Position(1).Alias("").Help("Heap bytes at the end");
  Cell& peak = row["peak_bytes"].Show(layout.is_grouped ? "Peak <=" : "Peak").Alias("");
  peak.Help("The most heap bytes that it held");
  if (layout.is_grouped) peak.Alias("peak_bytes").key = "peak_bytes_at_most";
  row.Bytes("bytes_at_peak", owner.heap.bytes_at_peak).KnownIf(sees_heap);

  row.Count("tensor_allocations", owner.tensors.allocations)
      .ShowOnPage("Tensor allocs")
      .Position(3)
      .BlankIfZero();
  row.Bytes("tensor_bytes", owner.tensors.allocated_bytes)
      .ShowOnPage("Tensor bytes")
      .Position(3)
      .BlankIfZero()
      .Help("Dynamic tensors, over the whole run");
  row.Bytes("tensor_live_bytes", owner.tensors.live_bytes);
  row.Bytes("tensor_bytes_at_peak", owner.tensors.bytes_at_peak);
  row.Bytes("arena_live_bytes", owner.arenas.live_bytes);
  row.Bytes("arena_bytes_at_peak", owner.arenas.bytes_at_peak);
  row.Bytes("mapped_bytes", owner.mappings.allocated_bytes);
  row.Bytes("mapped_live_bytes", owner.mappings.live_bytes);
  row.Count("steady_allocations", owner.steady_allocations).KnownIf(sees_heap);
  row.Bytes("steady_bytes", owner.steady_bytes).KnownIf(sees_heap);

  row.Bytes("", owner.tensors.peak_bytes)
      .Show("Tensors", 2)
      .Position(2)
      .BlankIfZero()
      .Alias("tensors")
      .Help("The peak of its largest dynamic tensor");
  row.Bytes("", owner.mappings.peak_bytes)
      .Show("Mapped", 6)
      .Position(4)
      .BlankIfZero()
      .Help("The most that it reserved through mmap");
  row.Bytes("", HeldAtPeak(owner))
      .KnownIf(sees_heap)
      .ShowOnPage("At the run's peak")
      .Position(1)
      .Alias("at-peak")
      .Help("Heap, arenas and dynamic tensors held at that moment");
  row.Bytes("", HeldNow(owner)).KnownIf(sees_heap).Alias("live");
  row.Bytes("", PeakOf(owner)).KnownIf(sees_heap).Alias("peak");
}

// What the ops of one group have in common.
Owner CommonPart(const Owner& op, Grouping grouping) {
  Owner group{.kind = OwnerKind::kOp, .grouping = grouping};
  const bool by_node = grouping == Grouping::kNode;
  if (by_node) group.node = op.node;
  if (by_node || grouping == Grouping::kType) {
    group.name = op.name;
    group.kind = op.kind;
  }
  if (by_node || grouping == Grouping::kSubgraph) group.subgraph = op.subgraph;
  if (grouping != Grouping::kType && grouping != Grouping::kPhase) group.model = op.model;
  if (grouping == Grouping::kPhase) group.phase = op.phase;
  return group;
}

// Keeps the rows that a step of a query leaves, in its order.
void Apply(void (*step)(const Query&, DataTable&), const Report& report, const Query& query,
           std::vector<const Owner*>& rows) {
  DataTable table = OwnerTable(report, rows, query.grouping);
  step(query, table);
  std::vector<const Owner*> kept;
  kept.reserve(table.items.size());
  for (const size_t item : table.items) kept.push_back(rows[item]);
  rows = std::move(kept);
}

}  // namespace

Row OwnerRow(const Report& report, const Owner& owner) {
  Row row;
  row.cells.reserve(32);
  Describe(report, {}, owner, row);
  return row;
}

DataTable OwnerTable(const Report& report, std::vector<const Owner*> owners, Grouping grouping,
                     std::string_view heading) {
  const bool has_subgraphs = std::any_of(report.owners.begin(), report.owners.end(),
                                         [](const Owner& owner) { return owner.subgraph > 0; });
  const Layout layout{.heading = heading,
                      .is_grouped = grouping != Grouping::kNone,
                      .shows_model = report.models.size() > 1 && grouping != Grouping::kModel,
                      .shows_subgraph = has_subgraphs && grouping != Grouping::kSubgraph};
  return TableOf(std::move(owners), [&report, layout](const Owner* owner, Row& row) {
    Describe(report, layout, owner != nullptr ? *owner : report.owners[0], row);
  });
}

OpRows::OpRows(const Report& report, const Query& query) {
  for (const Owner& owner : report.owners) {
    if (owner.IsOp()) rows_.push_back(&owner);
  }
  Apply(Filter, report, query, rows_);
  if (query.grouping != Grouping::kNone) Group(query.grouping);
  // The usual order needs no cells, which keeps a large model's log quick. Ties, in any order,
  // stand as in the graph.
  const auto rank = [is_by_peak = query.sort.empty()](const Owner* op) {
    return std::tuple(is_by_peak ? ~PeakOf(*op) : 0, op->model, op->subgraph, op->node, op->phase,
                      std::string_view(op->name));
  };
  std::stable_sort(rows_.begin(), rows_.end(),
                   [&](const Owner* a, const Owner* b) { return rank(a) < rank(b); });
  Apply(Sort, report, query, rows_);
}

void OpRows::Group(Grouping grouping) {
  std::map<std::tuple<int, int, int, Phase, std::string>, Owner*> by_key;
  for (const Owner* op : rows_) {
    Owner common = CommonPart(*op, grouping);
    Owner*& group = by_key[{common.model, common.subgraph, common.node, common.phase, common.name}];
    if (group == nullptr) group = &groups_.emplace_back(std::move(common));
    group->calls += op->calls;
    group->steady_allocations += op->steady_allocations;
    group->steady_bytes += op->steady_bytes;
    for (const auto figures : {&Owner::heap, &Owner::tensors, &Owner::arenas, &Owner::mappings}) {
      group->*figures += op->*figures;
    }
  }
  rows_.clear();
  for (const Owner& group : groups_) rows_.push_back(&group);
}

}  // namespace tfmon::report
