// TFLite Micro's Arena table: the arenas' two halves.
#include "report/render/tables/micro.h"

namespace tfmon::report::tables::arena {
namespace {

struct Item {
  std::string_view title;
  std::string_view json_key;
  std::optional<int64_t> bytes;
};

std::vector<Item> ItemsOf(const MicroTables& micro) {
  return {{"Total", "total_bytes", micro.total_bytes},
          {"Head", "head_bytes", micro.head_bytes},
          {"Tail", "tail_bytes", micro.tail_bytes}};
}

DataTable Make(const View& view) {
  const MicroTables& micro = view.report.micro;
  const auto describe = [&micro](const Item& item, Row& row) {
    row.Text("Arena", item.title).Alias("name");
    row.Bytes("Bytes", item.bytes).Alias("peak");
    AddPercent(row, "% Arena", item.bytes, micro.total_bytes);
  };
  return AsMicroTable(view, "Arena", TableOf(ItemsOf(micro), describe));
}

void AddJson(const View& view, const DataTable& /*table*/, Row& document) {
  Row sizes;
  for (const Item& item : ItemsOf(view.report.micro)) sizes.Bytes(item.json_key, item.bytes);
  document.Object("micro_arena", sizes);
}

}  // namespace

extern const TableDefinition kTable{.name = "arena",
                                    .make = Make,
                                    .queried = Queried::kWhenNamed,
                                    .add_json = AddJson,
                                    .write_log = WriteMicroTable};

}  // namespace tfmon::report::tables::arena
