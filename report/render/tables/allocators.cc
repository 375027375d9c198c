// The heap, the arenas, the dynamic tensors and their total.
#include "report/model/names.h"
#include "report/render/rows/owner_columns.h"
#include "report/render/rows/table.h"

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
    const bool is_known = (view.medium == Medium::kMachine && allocator != Allocator::kHeap) ||
                          report.IfKnown(allocator, &Figures::live_bytes).has_value();
    items.push_back({NameOf(allocator), report[allocator], is_known});
  }
  items.push_back({"total", report.total, report.sees_malloc});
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
