// TFLite Micro's two tables, in the layout of its benchmark, and those of an arena of Micro itself.
// The CSV of the first two has the headings as keys.
#include <array>

#include "report/render/rows/table.h"
#include "report/strings/units.h"

namespace tfmon::report {

namespace {

// The share is unknown if either figure is.
Cell& AddPercent(Row& row, std::string_view key, std::optional<int64_t> part,
                 std::optional<int64_t> whole) {
  if (!part || !whole) return row.Decimal(key, std::nullopt, 2);
  return row.Decimal(
      key, *whole > 0 ? 100.0 * static_cast<double>(*part) / static_cast<double>(*whole) : 0, 2);
}

// Shows every column under its key, and titles the table. It is empty if there is nothing to say.
DataTable AsMicroTable(const View& view, std::string_view title, DataTable table) {
  for (Cell& column : table.columns.cells) column.Show(column.key);
  const bool is_micros = !view.report.micro.arenas.empty();
  const char* on_page =
      is_micros ? "TFLite Micro's table: " : "In Micro's format, but not Micro's sizes: ";
  table.title = std::string(view.medium == Medium::kPage ? on_page : "[[ Table ]]: ").append(title);
  const bool is_unasked = view.medium != Medium::kMachine && view.options.tables.empty();
  if (is_unasked && view.report.attached == Route::kNone && !view.report.micro.total_bytes)
    table.items.clear();
  return table;
}

void WriteMicroTable(const View& view, const DataTable& table, Screen& screen) {
  if (table.items.empty()) return;
  std::vector<Row> rows;
  rows.reserve(table.items.size());
  for (const size_t item : table.items) rows.push_back(table.row(item));
  std::vector<std::string> lines(rows.size() + 1);
  const size_t columns = table.columns.cells.size();
  for (size_t column = 0; column < columns; ++column) {
    std::vector<std::string> cells = {std::string(table.columns.cells[column].key)};
    size_t width = cells[0].size() + (column + 1 == columns ? 1 : 0);
    for (const Row& row : rows)
      width = std::max(width, cells.emplace_back(row.cells[column].ForMachines()).size());
    for (size_t line = 0; line < lines.size(); ++line) {
      if (column > 0) lines[line] += line == 0 ? "   " : " | ";
      lines[line].append(width - cells[line].size(), ' ').append(cells[line]);
    }
  }
  screen.Gap();
  screen.Verbatim(table.title + '\n');
  for (const std::string& line : lines) screen.Verbatim(line + '\n');
  // The log has both tables in a row, and says this after the second.
  const auto& named = view.options.tables;
  const bool is_last = table.title.ends_with("Allocations") ||
                       (!named.empty() && std::ranges::count(named, "allocations") == 0);
  if (is_last && view.report.micro.arenas.empty() && view.report.attached != Route::kNone)
    screen.Paragraph(
        "These are full TFLite's sizes in Micro's format. TFLite Micro needs other sizes.");
}

// An arena whose size is rounded down would not work, so people get every digit.
Cell& AddExactBytes(Row& row, std::string_view key, int64_t figure) {
  const std::optional<int64_t> bytes = MicroArenaInfo::IfKnown(figure);
  Cell& cell = row.Bytes(key, bytes);
  return bytes ? cell.ShownAs(FormatCount(*bytes) + " B") : cell;
}

// A row of the tables that list the ops or the tensors of all arenas.
struct InArena {
  size_t arena = SIZE_MAX;
  size_t item = 0;
};

// People see the arena's number only if there are several, and the subgraph's unless it is 0.
void AddArenaAndSubgraph(Row& row, const MicroFacts& micro, const InArena& place, int subgraph) {
  row.Index("arena", static_cast<int64_t>(place.arena))
      .Show("Arena")
      .BlankIf(micro.arenas.size() < 2);
  row.Index("subgraph", subgraph).Show("Subgraph", 3).BlankIfZero();
}

}  // namespace
}  // namespace tfmon::report

// TFLite Micro's Arena table: the arenas' two halves.
namespace tfmon::report::tables::arena {
namespace {

struct Item {
  std::string_view title;
  std::string_view json_key;
  std::optional<int64_t> bytes;
};

std::vector<Item> ItemsOf(const MicroFacts& micro) {
  return {{"Total", "total_bytes", micro.total_bytes},
          {"Head", "head_bytes", micro.head_bytes},
          {"Tail", "tail_bytes", micro.tail_bytes}};
}

DataTable Make(const View& view) {
  const MicroFacts& micro = view.report.micro;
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
  sizes.Bytes("smallest_bytes", view.report.micro.smallest_bytes);
  document.Object("micro_arena", sizes);
}

}  // namespace

extern const TableDefinition kTable{.name = "arena",
                                    .make = Make,
                                    .queried = Queried::kWhenNamed,
                                    .add_json = AddJson,
                                    .write_log = WriteMicroTable};

}  // namespace tfmon::report::tables::arena

// TFLite Micro's Allocations table: the runtime's own memory, by kind.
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
    const KindUsage usage = micro.kinds[id].value_or(KindUsage{kUnknown, kUnknown, kUnknown});
    const std::optional<int64_t> used = MicroArenaInfo::IfKnown(usage.used_bytes);
    row.Text("Allocation", kNames[id]).Alias("name");
    row.Index("Id", id).Alias("id");
    row.Bytes("Used", used).Alias("peak");
    row.Bytes("Requested", MicroArenaInfo::IfKnown(usage.requested_bytes)).Alias("allocated");
    row.Count("Count", MicroArenaInfo::IfKnown(usage.count)).Alias("allocations");
    AddPercent(row, "% Memory", used, micro.memory_bytes);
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

// Each arena of TFLite Micro.
namespace tfmon::report::tables::micro_arenas {
namespace {

DataTable Make(const View& view) {
  const MicroFacts& micro = view.report.micro;
  DataTable table = TableOf(micro.arenas, [&micro](const MicroArenaInfo& arena, Row& row) {
    constexpr std::array<std::string_view, 3> kStages = {"invoking", "planning", "preparing"};
    const MicroArena& stored = arena.stored;
    int64_t index = 0;
    while (index < std::ssize(micro.arenas) && &micro.arenas[index] != &arena) ++index;
    row.Index("arena", index).Show("Arena");
    row.Text("name", arena.model_name).Show("Model");
    AddExactBytes(row, "smallest_bytes", stored.smallest_bytes).Show("Smallest").Alias("peak");
    row.Text("set_while", kStages[static_cast<size_t>(stored.stage)])
        .Show("Set while", 2)
        .AbsentIf(!arena.SmallestBytes());
    AddExactBytes(row, "given_bytes", stored.given_bytes).Show("Given", 1);
    AddExactBytes(row, "head_bytes", stored.head_bytes).Show("Head");
    AddExactBytes(row, "tail_bytes", stored.tail_bytes).Show("Tail");
    row.Count("pointer_bytes", stored.pointer_bytes);
    row.Count("scratch_buffers", stored.scratch_buffers).KnownIf(arena.UsedBytes().has_value());
    row.Flag("recording", stored.is_recording != 0);
    row.Flag("preserved", stored.is_preserved != 0);
  });
  table.title = "TFLite Micro's arenas";
  table.noun = "arena";
  // The first screen says all of this about a single arena.
  if (view.IsWholeLog() && micro.arenas.size() == 1) table.items.clear();
  return table;
}

}  // namespace

extern const TableDefinition kTable{.name = "micro-arenas", .make = Make};

}  // namespace tfmon::report::tables::micro_arenas

// The plan of each head. The log shows the tensors that are alive when it is fullest.
namespace tfmon::report::tables::micro_tensors {
namespace {

// An op with few tensors can set the head by its scratch.
std::string TitleOfFullest(const MicroFacts& micro) {
  const MicroArenaInfo& first = micro.arenas[0];
  const int op = first.stored.fullest_op;
  const std::string place =
      micro.arenas.size() > 1 || op < 0 ? "each arena's fullest op" : first.ops[op].Label();
  const bool lacks_scratch = std::ranges::any_of(micro.arenas, [](const MicroArenaInfo& arena) {
    return !arena.ops.empty() && arena.ops[0].scratch_bytes < 0;
  });
  return lacks_scratch ? "Apart from scratch, which is unknown, the head is fullest at " + place
                       : "What sets the head: the tensors alive at " + place;
}

DataTable Make(const View& view) {
  const MicroFacts& micro = view.report.micro;
  std::vector<InArena> places;
  for (size_t arena = 0; arena < micro.arenas.size(); ++arena) {
    for (size_t item = 0; item < micro.arenas[arena].tensors.size(); ++item) {
      if (!view.IsWholeLog() || micro.arenas[arena].tensors[item].is_alive_at_fullest != 0)
        places.push_back({arena, item});
    }
  }
  DataTable table = TableOf(std::move(places), [&micro](const InArena& place, Row& row) {
    const MicroArenaInfo::Tensor none{};
    const auto& tensor =
        place.arena != SIZE_MAX ? micro.arenas[place.arena].tensors[place.item] : none;
    AddArenaAndSubgraph(row, micro, place, tensor.subgraph);
    row.Index("index", tensor.index);
    Cell& name = row.Text("tensor", tensor.tensor_name).Show("Tensor").Alias("name");
    if (tensor.tensor_name.empty())
      name.ShownAs(tensor.index < 0 ? "(scratch)"
                                    : "(tensor " + std::to_string(tensor.index) + ')');
    AddExactBytes(row, "bytes", tensor.bytes).Show("Size").Alias("peak");
    AddExactBytes(row, "offset", tensor.offset).Show("Offset", 2);
    row.Index("first_node", tensor.first_node).Show("From node", 1).Alias("node");
    row.Index("last_node", tensor.last_node).Show("To node", 1);
    row.Flag("scratch", tensor.index < 0);
    row.Flag("at_fullest", tensor.is_alive_at_fullest != 0).ShowOnPage("Alive when fullest");
  });
  if (view.medium != Medium::kMachine) Sort({.sort = "peak"}, table);
  table.title = view.IsWholeLog() && !micro.arenas.empty() ? TitleOfFullest(micro)
                                                           : "The plan of TFLite Micro's head";
  table.noun = "tensor";
  return table;
}

}  // namespace

extern const TableDefinition kTable{.name = "micro-tensors", .make = Make};

}  // namespace tfmon::report::tables::micro_tensors

// What each op keeps in the tail, and what is in the head while it runs.
namespace tfmon::report::tables::micro_ops {
namespace {

DataTable Make(const View& view) {
  const MicroFacts& micro = view.report.micro;
  std::vector<InArena> places;
  for (size_t arena = 0; arena < micro.arenas.size(); ++arena) {
    for (size_t item = 0; item < micro.arenas[arena].ops.size(); ++item)
      places.push_back({arena, item});
  }
  DataTable table = TableOf(std::move(places), [&micro](const InArena& place, Row& row) {
    const MicroArenaInfo::Op none{};
    const auto& op = place.arena != SIZE_MAX ? micro.arenas[place.arena].ops[place.item] : none;
    AddArenaAndSubgraph(row, micro, place, op.subgraph);
    row.Index("node", op.node);
    row.Text("name", op.op_name);
    row.Text("label", op.Label()).Show("Op");
    AddExactBytes(row, "persistent_bytes", op.persistent_bytes)
        .Show("Persistent")
        .Alias("peak")
        .Help("What its init and its prepare keep in the tail");
    AddExactBytes(row, "options_bytes", op.options_bytes).Show("Options", 2);
    AddExactBytes(row, "scratch_bytes", op.scratch_bytes).Show("Scratch", 1).BlankIfZero();
    AddExactBytes(row, "alive_bytes", op.alive_bytes)
        .Show("Alive in head")
        .Help("The tensors that are alive while it runs, and its scratch if that is known");
  });
  if (view.medium != Medium::kMachine) Sort({.sort = "peak"}, table);
  table.title = "What TFLite Micro's ops keep in the tail";
  table.noun = "op";
  return table;
}

}  // namespace

extern const TableDefinition kTable{.name = "micro-ops", .make = Make};

}  // namespace tfmon::report::tables::micro_ops
