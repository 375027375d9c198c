// tfmon diff: prints a comparison of two runs.
#include <algorithm>
#include <set>

#include "report/cli/commands.h"
#include "report/cli/compare/comparison.h"
#include "report/cli/runs.h"
#include "report/cli/terminal.h"
#include "report/model/names.h"
#include "report/render/rows/row.h"
#include "report/render/tables/catalog.h"
#include "report/render/views.h"
#include "report/strings/screen.h"
#include "report/strings/units.h"

namespace tfmon::cli {
namespace {

using report::DataTable;
using report::Report;
using report::Row;
using report::Screen;

std::string Signed(const Change& change, const std::string& amount) {
  return change.Amount().value_or(0) > 0 ? '+' + amount : amount;
}

// `heading` is that of the first column.
DataTable TableOf(const std::vector<Difference>& rows, const report::Style& style,
                  std::string_view heading = "") {
  return report::TableOf(rows, [style, heading](const Difference& difference, Row& row) {
    const Change& bytes = difference.bytes;
    const Change& allocations = difference.allocations;
    row.Text("key", difference.key).Show(heading).ShownAs(difference.title);
    AddOwner(row, difference.owner.value_or(report::Owner{}));
    row.Bytes("before_bytes", bytes.before).Show("Before", 1);
    row.Bytes("after_bytes", bytes.after).Show("After", 1);
    row.Bytes("change_bytes", bytes.Amount())
        .Show("Change")
        .ShownAs(Signed(bytes, style.Bytes(bytes.Amount())));
    const std::string share =
        report::FormatShare(bytes.Amount().value_or(0), bytes.before.value_or(0));
    row.Count("", 0)
        .Show("%", 3)
        .ShownAs(Signed(bytes, share))
        .BlankIf(bytes.Size() == 0 || share.empty());
    row.Count("before_allocations", allocations.before).AbsentIf(!allocations.before);
    row.Count("after_allocations", allocations.after).AbsentIf(!allocations.after);
    row.Count("", 0)
        .Show("Allocs", 2)
        .ShownAs(Signed(allocations, Screen::Count(allocations.Amount())))
        .BlankIf(allocations.Size() == 0);
    row.Text("only_in", difference.only_in).Show("Only", 4);
  });
}

// JSON has room for each side's own figures.
DataTable WithBothSides(DataTable table, const std::vector<Difference>& rows) {
  const auto side = [](const std::optional<report::LayerInfo>& layer) -> std::optional<Row> {
    if (!layer) return std::nullopt;
    const Report alone{{.owners = {{}, {}}, .layers = {*layer}}};
    const report::ViewOptions options;
    return Pick(report::AllTables(), {"layers"}).at(0)->make({alone, options}).row(0);
  };
  table.row = [&rows, side, plain = std::move(table.row)](size_t item) {
    Row row = plain(item);
    row.Object("before", side(rows[item].layers.before));
    row.Object("after", side(rows[item].layers.after));
    return row;
  };
  return table;
}

void WriteChanges(Screen& screen, std::string_view heading, const std::vector<Difference>& rows,
                  size_t limit = SIZE_MAX) {
  const DataTable table = TableOf(rows, screen.style(), heading);
  WriteRows(table, std::span(table.items).first(std::min(limit, rows.size())), screen);
  screen.More(limit, rows.size(), "change");
}

// The kinds of finding that `run` has and `other` lacks.
void WriteFindings(Screen& screen, const std::string& title, const Report& run,
                   const Report& other) {
  std::set<const report::FindingKind*> told;
  for (const report::Finding& finding : other.findings) told.insert(finding.kind);
  std::vector<std::string> kinds;
  for (const report::Finding& finding : run.findings) {
    if (told.insert(finding.kind).second) kinds.emplace_back(finding.kind->key);
  }
  if (!kinds.empty()) screen.Heading(title + report::Join(kinds, ", "));
}

std::string AsTable(Comparison comparison, const DiffOptions& options) {
  Screen screen(options.view.style);
  const auto describe = [](const std::string& path, const Report& run) {
    if (run.IsSnapshot())
      return path + ", a snapshot with " +
             report::FormatCountOf(run.cycles.interpreters_created, "interpreter");
    return path + ", " + report::FormatCountOf(run.cycles.invokes, "invoke");
  };
  screen.Line("Before: " + describe(options.before, comparison.before));
  screen.Line("After:  " + describe(options.after, comparison.after));
  for (const std::string& caveat : comparison.caveats)
    screen.Paragraph(caveat, 0, report::Tone::kWarning);
  if (comparison.before.IsSnapshot() || comparison.after.IsSnapshot())
    std::erase_if(comparison.totals, [](const Difference& row) { return !row.bytes.Amount(); });
  screen.Heading("Totals");
  WriteChanges(screen, "Figure", comparison.totals);
  if (!comparison.parts.empty()) {
    std::erase_if(comparison.parts,
                  [](const Difference& row) { return row.key != "rss" && row.bytes.Size() == 0; });
    screen.Heading("Resident memory by category");
    WriteChanges(screen, "Part (~ is inferred)", comparison.parts);
  }
  if (!comparison.blocks.empty()) {
    screen.Heading("Blocks in use by change, by owner or else by size");
    WriteChanges(screen, "What", comparison.blocks, options.view.limit.value_or(10));
  }
  if (!comparison.layers.empty()) {
    screen.Heading("Layers by change in total (weights, packed, copies, indirection and scratch)");
    WriteChanges(screen, "Layer", comparison.layers, options.view.limit.value_or(10));
  }
  const report::Query& query = options.view.query;
  const bool is_bound = query.grouping != report::Grouping::kNone && query.sort == "peak";
  if (!comparison.owners.empty()) {
    screen.Heading(std::string("Ops and other owners by change in ")
                       .append(query.sort)
                       .append(is_bound ? " (sums of their ops' peaks)" : ""));
    WriteChanges(screen, "Owner", comparison.owners, options.view.limit.value_or(20));
  } else if (comparison.before.sees_malloc && comparison.after.sees_malloc) {
    screen.Heading("No op changed.");
  }
  if (!comparison.sites.empty()) {
    screen.Heading(std::string("Sites by change in ") +
                   (query.sort == "live" ? "live bytes" : "bytes at the peak"));
    WriteChanges(screen, "Site (~ is an estimate)", comparison.sites,
                 options.view.limit.value_or(10));
  }
  WriteFindings(screen, "Found only after: ", comparison.after, comparison.before);
  WriteFindings(screen, "Found only before: ", comparison.before, comparison.after);
  return screen.Take();
}

std::string ForMachines(const Comparison& comparison, const DiffOptions& options) {
  report::JsonDocument json;
  Row members;
  members.List("caveats", comparison.caveats);
  json.AddMembers(members);
  const auto with_table = [](Row row, std::string_view name) {
    row.Text("table", name);
    return row;
  };
  std::string csv;
  for (const auto& [name, rows] :
       {std::pair{"totals", &comparison.totals}, std::pair{"parts", &comparison.parts},
        std::pair{"ops", &comparison.owners}, std::pair{"layers", &comparison.layers},
        std::pair{"sites", &comparison.sites}, std::pair{"blocks", &comparison.blocks}}) {
    DataTable table = TableOf(*rows, options.view.style);
    if (rows != &comparison.totals && rows != &comparison.parts)
      table.items.resize(std::min(rows->size(), options.view.limit.value_or(SIZE_MAX)));
    if (options.format == Format::kJson) {
      json.AddTable(name, rows == &comparison.layers ? WithBothSides(table, *rows) : table);
      continue;
    }
    if (csv.empty()) csv = CsvHeaderOf(with_table(table.columns, ""));
    for (const size_t item : table.items) csv += CsvOf(with_table(table.row(item), name));
  }
  return options.format == Format::kJson ? json.Finish() : csv;
}

}  // namespace

int PrintDiff(const DiffOptions& options) {
  Comparison comparison =
      Compare(LeadOf(OneRun(options.before)), LeadOf(OneRun(options.after)), options.view.query);
  if (options.format == Format::kCsv) {
    for (const std::string& caveat : comparison.caveats) Tell(caveat);
  }
  Print(options.format == Format::kTable ? AsTable(std::move(comparison), options)
                                         : ForMachines(comparison, options));
  return kFine;
}

}  // namespace tfmon::cli
