// The application, the runtime, named scopes and subgraphs.
#include "report/render/tables/op_rows.h"

namespace tfmon::report::tables::owners {
namespace {

bool IsWorthALine(const Owner& owner) {
  return owner.heap.allocations != 0 || owner.tensors.allocations != 0 ||
         owner.mappings.allocations != 0 || owner.kind == OwnerKind::kScope;
}

DataTable Make(const View& view) {
  std::vector<const Owner*> rows;
  for (const Owner& owner : view.report.owners) {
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
