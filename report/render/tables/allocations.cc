// TFLite Micro's Allocations table: the runtime's own memory, by kind.
#include <array>

#include "report/render/tables/micro.h"

namespace tfmon::report::tables::allocations {
namespace {

DataTable Make(const View& view) {
  std::vector<int> ids(kAllocationKindCount);
  std::iota(ids.begin(), ids.end(), 0);
  const auto describe = [&micro = view.report.micro](int id, Row& row) {
    constexpr std::array<std::string_view, kAllocationKindCount> kNames = {
        "Eval tensor data",       "Persistent tensor data",      "Persistent quantization data",
        "Persistent buffer data", "Tensor variable buffer data", "Node and registration array",
        "Operation data"};
    const bool is_known = micro.kinds[id].has_value();
    const KindUsage usage = micro.kinds[id].value_or(KindUsage());
    row.Text("Allocation", kNames[id]).Alias("name");
    row.Index("Id", id).Alias("id");
    row.Bytes("Used", usage.used_bytes).KnownIf(is_known).Alias("peak");
    row.Bytes("Requested", usage.requested_bytes).KnownIf(is_known).Alias("allocated");
    row.Count("Count", usage.count).KnownIf(is_known).Alias("allocations");
    AddPercent(row, "% Memory", usage.used_bytes, micro.memory_bytes).KnownIf(is_known);
  };
  return AsMicroTable(view, "Allocations", TableOf(std::move(ids), describe));
}

void AddJson(const View& /*view*/, const DataTable& table, Row& document) {
  std::vector<Row> rows;
  for (const size_t item : table.items) {
    auto cell = rows.emplace_back(table.row(item)).cells.begin();
    for (const char* key : {"name", "id", "used_bytes", "requested_bytes", "count", "percent"})
      (cell++)->key = key;
  }
  document.List("micro_allocations", rows);
}

}  // namespace

extern const TableDefinition kTable{.name = "allocations",
                                    .make = Make,
                                    .queried = Queried::kWhenNamed,
                                    .add_json = AddJson,
                                    .write_log = WriteMicroTable};

}  // namespace tfmon::report::tables::allocations
