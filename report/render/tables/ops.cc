// Each op in each phase, or groups of them.
#include "report/model/owners.h"
#include "report/render/tables/op_rows.h"

namespace tfmon::report::tables::ops {
namespace {

bool HasAllocated(const Owner* op) {
  return op->heap.allocations != 0 || op->tensors.allocations != 0 || op->arenas.allocations != 0 ||
         op->mappings.allocations != 0;
}

void Abridge(std::vector<const Owner*>& rows, bool is_by_peak) {
  constexpr ptrdiff_t kLeastRows = 8;
  // Ops that never allocate are the majority. They fill a table only where nothing else would.
  if (std::any_of(rows.begin(), rows.end(), HasAllocated))
    std::erase_if(rows, std::not_fn(HasAllocated));
  if (!is_by_peak || std::ssize(rows) <= kLeastRows) return;
  const auto is_minor = [least = PeakOf(*rows[0]) / 1000](const Owner* op) {
    return PeakOf(*op) < least && op->steady_allocations == 0 && op->mappings.allocations == 0;
  };
  rows.erase(std::remove_if(rows.begin() + kLeastRows, rows.end(), is_minor), rows.end());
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
  if (!OwnerTable(view.report, {}, query.grouping).columns.Find(query.sort)) query.sort.clear();
  const auto ops = std::make_shared<const OpRows>(view.report, query);
  std::vector<const Owner*> rows = ops->rows();
  if (view.IsWholeLog() && !view.options.limit)
    Abridge(rows, query.sort.empty() || query.sort == "peak");
  DataTable table = OwnerTable(view.report, std::move(rows), query.grouping,
                               query.grouping <= Grouping::kNode ? "Op_node" : "Group");
  table.row = [ops, row = std::move(table.row)](size_t item) {
    return row(item);
  };  // Keeps the groups.
  table.title = view.medium == Medium::kPage ? "Ops" : TitleOf(query);
  table.rows_in_log = 15;
  table.rows_left_out = ops->rows().size() - table.items.size();
  table.is_queried = true;
  return table;
}

}  // namespace

extern const TableDefinition kTable{
    .name = "ops", .make = Make, .queried = Queried::kEverywhere, .can_group = true};

}  // namespace tfmon::report::tables::ops
