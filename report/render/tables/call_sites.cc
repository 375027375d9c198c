// Call stacks, under the owner that was running.
#include <map>

#include "report/model/names.h"
#include "report/render/rows/owner_columns.h"
#include "report/render/rows/table.h"
#include "report/render/tables/stacks.h"
#include "report/strings/units.h"

namespace tfmon::report::tables::call_sites {
namespace {

DataTable Make(const View& view) {
  const Report& report = view.report;
  DataTable table = TableOf(
      report.call_sites, [&report, &options = view.options](const CallSite& site, Row& row) {
        AddOwner(row, report.owners[site.owner]);
        AddFigures(row, site.figures);
        row.Bytes("bytes_at_peak", site.figures.bytes_at_peak).Alias("at-peak");
        row.List("frames", FramesOf(report, site.frames, options.resolve_frame));
      });
  if (view.medium == Medium::kLog) {
    std::erase_if(table.items,
                  [&](size_t item) { return report.call_sites[item].figures.peak_bytes <= 0; });
  }
  return table;
}

void WriteSite(const View& view, const Row& site, std::span<const uint64_t> stack, Screen& screen) {
  const auto text_of = [&](std::string_view key) { return site[key].ForPeople(screen.style()); };
  screen.Paragraph("peak " + text_of("peak_bytes") + ", live " + text_of("live_bytes") + ", " +
                       FormatCountOf(site["allocations"].number, "allocation") + " of " +
                       text_of("allocated_bytes") + " in all",
                   4);
  for (const std::string& line : LinesOfStack(view, stack, 6)) screen.Line(line, 6, Tone::kFaint);
}

void WriteLog(const View& view, const DataTable& table, Screen& screen) {
  const Report& report = view.report;
  if (!report.stack_min_bytes) return;
  screen.Heading("Call sites of blocks from " + screen.Bytes(report.stack_min_bytes) +
                 (report.call_sites.empty() ? ": none"
                  : table.items.empty()     ? ": no match"
                                            : ""));
  std::vector<size_t> owners;  // In the order of their first site.
  std::map<size_t, std::vector<size_t>> sites;
  for (const size_t item : table.items) {
    const size_t owner = report.call_sites[item].owner;
    if (sites[owner].empty()) owners.push_back(owner);
    sites[owner].push_back(item);
  }
  size_t shown = 0;
  for (const size_t owner : std::span(owners).first(view.RowsShown(owners.size(), 6))) {
    screen.Line(PlaceOf(report, report.owners[owner]), 2);
    for (const size_t item :
         std::span(sites[owner]).first(view.RowsShown(sites[owner].size(), 2))) {
      WriteSite(view, table.row(item), report.call_sites[item].frames, screen);
      ++shown;
    }
  }
  screen.More(shown, table.items.size(), "call site");
}

}  // namespace

extern const TableDefinition kTable{
    .name = "call-sites", .make = Make, .write_log = WriteLog, .is_page_table = false};

}  // namespace tfmon::report::tables::call_sites
