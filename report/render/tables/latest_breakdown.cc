// The parts of the RSS at the last reading.
#include "report/render/tables/breakdown.h"

namespace tfmon::report::tables::latest_breakdown {
namespace {

DataTable Make(const View& view) {
  const Report& report = view.report;
  DataTable table = breakdown::PartsOf(view, report.latest_breakdown, "Latest resident memory");
  // Unasked, it is worth its lines only for a run that was cut short or is still going.
  const bool is_repeat = report.breakdown && report.latest_breakdown &&
                         report.breakdown->seconds == report.latest_breakdown->seconds;
  if (view.IsWholeLog() && (report.HasCleanedUp() || is_repeat)) table.items.clear();
  return table;
}

void AddJson(const View& view, const DataTable& table, Row& document) {
  document.Object("latest_breakdown", breakdown::JsonOf(view.report.latest_breakdown, table));
}

}  // namespace

extern const TableDefinition kTable{.name = "latest-breakdown",
                                    .make = Make,
                                    .queried = Queried::kWhenNamed,
                                    .add_json = AddJson,
                                    .is_page_table = false};

}  // namespace tfmon::report::tables::latest_breakdown
