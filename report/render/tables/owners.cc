// The tables of owners and allocators.
#include "report/render/tables/owners.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "report/model/names.h"
#include "report/render/rows/row.h"
#include "report/render/rows/table.h"
#include "report/strings/units.h"

// The columns of an owner's row, and the summing of ops into groups.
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
  if (!report.IsSnapshot()) return;
  for (Cell& cell : row.cells) {
    if (cell.kind == Cell::Kind::kBytes || cell.kind == Cell::Kind::kCount) cell.KnownIf(false);
  }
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

DataTable OpTable(const Report& report, std::vector<const Owner*> ops, Grouping grouping) {
  return OwnerTable(report, std::move(ops), grouping,
                    grouping <= Grouping::kNode ? "Op_node" : "Group");
}

// Keeps the rows that a step of a query leaves, in its order.
void Apply(void (*step)(const Query&, DataTable&), const Report& report, const Query& query,
           std::vector<const Owner*>& rows) {
  DataTable table = OpTable(report, rows, query.grouping);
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
  if (query.HasFilter()) Apply(Filter, report, query, rows_);
  if (query.grouping != Grouping::kNone) Group(query.grouping);
  // The usual order needs no cells, which keeps a large model's log quick. Ties, in any order,
  // stand as in the graph.
  const auto rank = [is_by_peak = query.sort.empty()](const Owner* op) {
    return std::tuple(is_by_peak ? ~PeakOf(*op) : 0, op->model, op->subgraph, op->node, op->phase,
                      std::string_view(op->name));
  };
  std::stable_sort(rows_.begin(), rows_.end(),
                   [&](const Owner* a, const Owner* b) { return rank(a) < rank(b); });
  if (!query.sort.empty() || query.min_bytes > 0 || query.is_reversed)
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

// Each op in each phase, or groups of them.
namespace tfmon::report::tables::ops {
namespace {

bool HasAllocated(const Owner* op) {
  return op->heap.allocations != 0 || op->tensors.allocations != 0 || op->arenas.allocations != 0 ||
         op->mappings.allocations != 0;
}

// What an op allocates and frees in each invoke counts too, since that takes time.
int64_t BytesThatMatter(const Owner& op) {
  return std::max({PeakOf(op), op.mappings.peak_bytes, op.steady_bytes});
}

std::string TitleOf(const Query& query) {
  std::string title = "Top ops by " + (query.sort.empty() ? "peak" : query.sort);
  if (query.grouping != Grouping::kNone) {
    title.append(", grouped by ").append(kGroupingNames[static_cast<size_t>(query.grouping)]);
  }
  return title + " (heap blocks; dynamic tensors stand apart)";
}

DataTable Make(const View& view) {
  Query query = view.options.query;
  // A key of another table's leaves the ops in their usual order.
  if (!query.sort.empty() &&
      !OpTable(view.report, {}, query.grouping).columns.FindSortColumn(query.sort))
    query.sort.clear();
  const auto ops = std::make_shared<const OpRows>(view.report, query);
  std::vector<const Owner*> rows = ops->rows();
  if (view.report.IsSnapshot() && view.medium != Medium::kMachine) rows.clear();
  // Ops that never allocate are the majority. They fill a table only where nothing else would.
  if (view.IsWholeLog() && !view.options.limit && std::ranges::any_of(rows, HasAllocated))
    std::erase_if(rows, std::not_fn(HasAllocated));
  DataTable table = OpTable(view.report, rows, query.grouping);
  table.row = [ops, row = std::move(table.row)](size_t item) {
    return row(item);
  };  // Keeps the groups.
  table.title = view.medium == Medium::kPage ? "Ops" : TitleOf(query);
  table.rows_in_log = 15;
  table.rows_left_out = ops->rows().size() - table.items.size();
  LeaveOutSmallRows(view, table, [&](size_t item) { return BytesThatMatter(*rows[item]); });
  table.is_queried = true;
  return table;
}

}  // namespace

extern const TableDefinition kTable{
    .name = "ops", .make = Make, .queried = Queried::kEverywhere, .can_group = true};

}  // namespace tfmon::report::tables::ops

// The application, the runtime, named scopes and subgraphs.
namespace tfmon::report::tables::owners {
namespace {

bool IsWorthALine(const Owner& owner) {
  return owner.heap.allocations != 0 || owner.tensors.allocations != 0 ||
         owner.mappings.allocations != 0 || owner.kind == OwnerKind::kScope;
}

DataTable Make(const View& view) {
  std::vector<const Owner*> rows;
  for (const Owner& owner : view.report.owners) {
    if (view.report.IsSnapshot() && view.medium != Medium::kMachine) break;
    if (!owner.IsOp() && (view.medium != Medium::kLog || IsWorthALine(owner)))
      rows.push_back(&owner);
  }
  if (view.medium != Medium::kMachine) {
    std::stable_sort(rows.begin(), rows.end(), [](const Owner* a, const Owner* b) {
      return a->heap.peak_bytes > b->heap.peak_bytes;
    });
  }
  DataTable table = OwnerTable(view.report, std::move(rows));
  table.title = "Outside ops";
  table.noun = "owner";
  table.rows_in_log = 10;
  return table;
}

}  // namespace

extern const TableDefinition kTable{.name = "owners", .make = Make, .queried = Queried::kWhenNamed};

}  // namespace tfmon::report::tables::owners

// The heap, the arenas, the dynamic tensors and their total.
namespace tfmon::report::tables::allocators {
namespace {

struct Item {
  std::string_view name;
  Figures figures;
  bool is_known = true;
};

DataTable Make(const View& view) {
  const Report& report = view.report;
  std::vector<Item> items;
  items.reserve(kAllocators.size() + 1);
  for (const Allocator allocator : kAllocators) {
    // For machines the three add up to the total: what was not told apart is in the heap's figures.
    const bool is_known = (view.medium == Medium::kMachine && allocator != Allocator::kHeap &&
                           !report.IsSnapshot()) ||
                          report.IfKnown(allocator, &Figures::live_bytes).has_value();
    items.push_back({NameOf(allocator), report[allocator], is_known});
  }
  items.push_back({"total", report.total, report.sees_malloc});
  if (report.IsSnapshot() && view.medium != Medium::kMachine) items.clear();
  DataTable table = TableOf(std::move(items), [](const Item& item, Row& row) {
    row.Text("allocator", item.name).Show("Allocator").Alias("name");
    AddFigures(row, item.figures, item.is_known);
    row["allocations"].Show("Allocs", 1);
    row["frees"].Show("Frees", 3);
    row["allocated_bytes"].Show("Allocated", 2);
    row["live_bytes"].Show("Live").Position(1);
    row["peak_bytes"].Show("Peak");
  });
  table.title = "Allocators";
  table.ignores_limit = view.IsWholeLog();
  return table;
}

void AddJson(const View& /*view*/, const DataTable& table, Row& document) {
  Row allocators;
  for (const size_t item : table.items) {
    Row figures = table.row(item);
    figures.cells.erase(figures.cells.begin());
    if (item < kAllocators.size()) {
      allocators.Object(NameOf(kAllocators[item]), figures);
    } else {
      document.Object("total", figures);
    }
  }
  document.Object("allocators", allocators);
}

}  // namespace

extern const TableDefinition kTable{
    .name = "allocators", .make = Make, .queried = Queried::kWhenNamed, .add_json = AddJson};

}  // namespace tfmon::report::tables::allocators

// Who held the live bytes when the total was at its peak.
namespace tfmon::report::tables::peak {
namespace {

std::string TitleOfPeak(const Report& report, const Style& style) {
  std::string title = "Who held the peak of " + style.Bytes(report.total.peak_bytes) + " in blocks";
  if (report.peak_uncertainty_bytes > 0)
    title += " (within " + style.Bytes(report.peak_uncertainty_bytes) + ')';
  title += ", reached in " + DisplayName(report, report.owners[report.owner_at_peak]);
  if (report.cycles.invokes == 0) return title;
  return title + " after " + FormatCountOf(report.invokes_at_peak, "invoke");
}

DataTable Make(const View& view) {
  const Report& report = view.report;
  std::vector<const Owner*> holders = Ranked(report.owners, HeldAtPeak);
  if ((view.medium != Medium::kMachine && !report.sees_malloc) || report.IsSnapshot())
    holders.clear();
  DataTable table = TableOf(std::vector(holders), [&report](const Owner* holder, Row& row) {
    const Owner& owner = holder != nullptr ? *holder : report.owners[0];
    AddOwner(row, owner);
    AddDisplayName(row, report, owner).Show("Owner");
    row.Bytes("", HeldAtPeak(owner)).Show("Held").Alias("peak");
    row.Share(HeldAtPeak(owner), report.total.peak_bytes).Show("Share").Alias("at-peak");
    row.Bytes("bytes_at_peak", owner.heap.bytes_at_peak)
        .KnownIf(report.sees_malloc)
        .Show("Heap", 1)
        .BlankIfZero();
    row.Bytes("tensor_bytes_at_peak", owner.tensors.bytes_at_peak)
        .Show("Tensors", 3)
        .Position(1)
        .BlankIfZero()
        .Alias("tensors");
    row.Bytes("arena_bytes_at_peak", owner.arenas.bytes_at_peak).Show("Arena", 2).BlankIfZero();
  });
  table.title = TitleOfPeak(report, view.options.style);
  table.noun = "owner";
  LeaveOutSmallRows(view, table, [&](size_t item) { return HeldAtPeak(*holders[item]); });
  return table;
}

}  // namespace

extern const TableDefinition kTable{
    .name = "peak", .make = Make, .queried = Queried::kWhenNamed, .json_key = "peak_holders"};

}  // namespace tfmon::report::tables::peak
