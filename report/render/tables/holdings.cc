// Resource variables, and the buffers that the program gave to tensors.
#include "report/model/names.h"
#include "report/render/rows/owner_columns.h"
#include "report/render/rows/table.h"

namespace tfmon::report::tables::holdings {
namespace {

DataTable Make(const View& view) {
  const Report& report = view.report;
  DataTable table = TableOf(report.holdings, [&report](const HoldingInfo& holding, Row& row) {
    const Owner& subgraph = report.owners[holding.owner];
    row.Index("model", subgraph.model);
    row.Index("subgraph", subgraph.subgraph);
    row.Text("name", holding.name).Show("Name").ShownAs(NameOrPlaceholder(holding.name));
    row.Bytes("bytes", holding.bytes).Show("Size").Alias("peak");
    row.Text("kind", NameOf(holding.detail))
        .Show("Among", 1)
        .ShownAs(std::string(TitleOf(holding.detail)));
    AddPlace(row, report, subgraph).Show("First used by", 2);
  });
  table.title = "Variables and tensor buffers";
  return table;
}

}  // namespace

extern const TableDefinition kTable{.name = "holdings", .make = Make};

}  // namespace tfmon::report::tables::holdings
