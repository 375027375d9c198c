// Tables as the log, and the whole report in one line.
#include "report/model/names.h"
#include "report/model/owners.h"
#include "report/render/rows/build_table.h"
#include "report/render/views.h"
#include "report/strings/escape.h"
#include "report/strings/units.h"

namespace tfmon::report {

std::string RenderLog(const Report& report, const ViewOptions& options, const TableList& catalog) {
  const View view{report, options, Medium::kLog};
  Screen screen(options.style);
  for (const TableDefinition* definition : Pick(catalog, options.tables)) {
    const size_t before = screen.size();
    const auto write = definition->write_log != nullptr ? definition->write_log : WriteTable;
    write(view, Build(*definition, view), screen);
    if (screen.size() > before || view.IsWholeLog() || options.omits_empty_tables) continue;
    const bool is_filtered = options.query.HasFilter() || options.query.min_bytes > 0;
    screen.Gap();
    screen.Paragraph(std::string(is_filtered ? "No row matches in" : "This capture has nothing for")
                         .append(" the table '")
                         .append(definition->name) +
                     "'.");
  }
  return screen.Take();
}

std::string RenderOneLine(const Report& report) {
  std::string line = "peak unknown (malloc was not seen)";
  if (report.sees_malloc) {
    line = "peak " + FormatBytes(report.total.peak_bytes);
    const auto holders = Ranked(report.owners, HeldAtPeak);
    const auto top_op = std::find_if(holders.begin(), holders.end(),
                                     [](const Owner* owner) { return owner->IsOp(); });
    if (!holders.empty()) {
      const Owner& top = top_op != holders.end() ? **top_op : *holders[0];
      line += ", " + FormatBytes(HeldAtPeak(top)) + " of it in " +
              Shorten(ForTerminal(PlaceOf(report, top)), 60);
    }
  }
  if (report.attached == Route::kNone) line += "; no ops seen";
  if (report.findings.empty()) return line + "; no findings";
  return line + "; " + FormatCountOf(std::ssize(report.findings), "finding");
}

}  // namespace tfmon::report
