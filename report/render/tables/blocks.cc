// The heap blocks that a snapshot found in use: by owner where that is known, and else by size.
#include "report/model/names.h"
#include "report/render/rows/table.h"

namespace tfmon::report::tables::blocks {
namespace {

DataTable Make(const View& view) {
  const Report& report = view.report;
  DataTable table = TableOf(report.held_blocks, [&report](const HeldBlocks& held, Row& row) {
    row.Index("model", held.model == kNoModel ? -1 : held.model);
    row.Text("name", DisplayName(report, held)).Show("What");
    row.Bytes("block_bytes", held.block_bytes).AbsentIf(held.block_bytes == 0);
    row.Count("count", held.count).Show("Blocks", 1);
    row.Bytes("bytes", held.bytes).Show("Size").Alias("peak");
  });
  table.title = "Blocks in use, by owner or else by size";
  return table;
}

}  // namespace

extern const TableDefinition kTable{.name = "blocks", .make = Make};

}  // namespace tfmon::report::tables::blocks
