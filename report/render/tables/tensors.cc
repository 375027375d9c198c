// Dynamic tensors, largest first.
#include "report/model/names.h"
#include "report/render/rows/owner_columns.h"
#include "report/render/rows/table.h"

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
    AddPlace(row, report, report.owners[tensor.owner]).Show("Op");
    row.Text("shape", TextOf(tensor.shape)).Show("Shape", 1).Help("When it was largest");
    row.Bytes("largest_bytes", tensor.largest_bytes).Show("Largest").Alias("tensors");
    AddFigures(row, tensor.figures);
    row["allocations"].Show("Allocs", 3).Position(1);
    row.Bytes("bytes_at_peak", tensor.figures.bytes_at_peak)
        .Show("At peak", 2)
        .BlankIfZero()
        .Alias("at-peak")
        .Help("Held at the run's peak");
  });
  table.title = "Largest dynamic tensors";
  table.noun = "tensor";
  return table;
}

}  // namespace

extern const TableDefinition kTable{.name = "tensors", .make = Make};

}  // namespace tfmon::report::tables::tensors
