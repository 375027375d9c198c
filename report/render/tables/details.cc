// What some of the bytes in the parts of the RSS are.
#include "report/model/names.h"
#include "report/render/rows/table.h"
#include "report/strings/units.h"

namespace tfmon::report::tables::details {
namespace {

DataTable Make(const View& view) {
  const RssBreakdown reading = view.report.breakdown.value_or(RssBreakdown());
  DataTable table = TableOf(
      std::vector(reading.details), [parts = reading.parts](const BreakdownDetail& item, Row& row) {
        const BreakdownPart part =
            parts.empty() ? BreakdownPart() : parts[static_cast<size_t>(item.part)];
        row.Text("detail", NameOf(item.detail)).Alias("name");
        row.Text("title", TitleOf(item.detail)).Show("What");
        row.Text("part", part.key).Show("Within", 1).ShownAs(part.title).Position(1);
        row.Bytes("resident_bytes", item.resident_bytes).Show("Resident").Alias("peak");
        row.Bytes("reserved_bytes", item.reserved_bytes).Show("Reserved", 2);
      });
  table.title = "Within the parts of resident memory";
  table.rows_in_log = SIZE_MAX;
  return table;
}

// In the whole log it is a line or two under the breakdown.
void WriteLog(const View& view, const DataTable& table, Screen& screen) {
  if (!view.IsWholeLog()) return WriteTable(view, table, screen);
  if (!view.report.breakdown) return;
  std::vector<std::string> large;
  for (const BreakdownDetail& item : view.report.breakdown->details) {
    if (item.resident_bytes > view.report.breakdown->rss_bytes / 200)
      large.push_back(std::string(TitleOf(item.detail)) + ' ' + screen.Bytes(item.resident_bytes));
  }
  if (!large.empty()) screen.Paragraph("Within these: " + Join(large, ", ") + ".", 2);
}

}  // namespace

extern const TableDefinition kTable{
    .name = "details", .make = Make, .queried = Queried::kWhenNamed, .write_log = WriteLog};

}  // namespace tfmon::report::tables::details
