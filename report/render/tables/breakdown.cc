// The tables of resident memory.
#include "report/render/tables/breakdown.h"

#include "report/model/names.h"
#include "report/render/rows/table.h"
#include "report/strings/units.h"

// The parts of the RSS near its highest.
namespace tfmon::report::tables::breakdown {
namespace {

bool IsEmpty(const BreakdownPart& part) {
  return part.resident_bytes == 0 && part.reserved_bytes == 0 && part.part != Part::kUnexplained;
}

// Resource variables are a model's state, whichever op or delegate has allocated them. Scripts rely
// on the parts as they are stored, so only people see this row.
void SetVariablesApart(RssBreakdown& breakdown) {
  BreakdownPart variables{
      .part = Part::kKernelState, .key = "variables", .title = "Resource variables"};
  for (const BreakdownDetail& item : breakdown.details) {
    if (item.detail != Detail::kVariables) continue;
    BreakdownPart& holder = breakdown.parts[static_cast<size_t>(item.part)];
    holder.resident_bytes -= item.resident_bytes;
    holder.reserved_bytes -= item.reserved_bytes;
    variables.resident_bytes += item.resident_bytes;
    variables.reserved_bytes += item.reserved_bytes;
  }
  if (!breakdown.parts.empty())
    breakdown.parts.insert(breakdown.parts.begin() + static_cast<int>(Part::kKernelState),
                           variables);
}

// Sums each kind of detail, whichever parts it lies in.
Row DetailsOf(const std::optional<RssBreakdown>& reading) {
  Row sums;
  if (!reading) return sums;
  for (const BreakdownDetail& item : reading->details) {
    const std::string_view key = NameOf(item.detail);
    (sums.Find(key) ? sums[key] : sums.Bytes(key, 0)).number += item.resident_bytes;
  }
  return sums;
}

DataTable Make(const View& view) { return PartsOf(view, view.report.breakdown, "Resident memory"); }

void AddJson(const View& view, const DataTable& table, Row& document) {
  document.Object("breakdown", JsonOf(view.report.breakdown, table));
}

}  // namespace

std::string BarOf(int64_t part, int64_t whole) {
  constexpr double kWidth = 20;
  const double share = static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
  // Rounded without lround, which would make every host load libm.
  std::string bar(static_cast<size_t>(std::clamp(share, 0.0, 1.0) * 2 * kWidth + 1) / 2, '#');
  return bar;
}

DataTable PartsOf(const View& view, const std::optional<RssBreakdown>& reading,
                  const std::string& title) {
  RssBreakdown shown = reading.value_or(RssBreakdown());
  if (view.medium != Medium::kMachine) {
    SetVariablesApart(shown);
    std::erase_if(shown.parts, IsEmpty);
  }
  const bool has_inferred = std::any_of(shown.parts.begin(), shown.parts.end(),
                                        [](const BreakdownPart& part) { return part.is_inferred; });
  DataTable table = TableOf(std::move(shown.parts), [has_inferred, rss = shown.rss_bytes](
                                                        const BreakdownPart& part, Row& row) {
    row.Text("part", part.key).Alias("name");
    row.Text("title", part.title)
        .Show(has_inferred ? "Part (~ is inferred)" : "Part")
        .ShownAs(part.title + (part.is_inferred ? " ~" : ""));
    row.Bytes("resident_bytes", part.resident_bytes)
        .KnownIf(part.is_known)
        .Show("Resident")
        .Alias("peak");
    row.Share(part.resident_bytes, rss).Show("Share", 1).BlankIf(!part.is_known);
    row.Bytes("reserved_bytes", part.reserved_bytes)
        .KnownIf(part.is_known || part.reserved_bytes != 0)
        .Show("Reserved", 2)
        .BlankIfZero();
    row.Flag("inferred", part.is_inferred);
    row.Text("", BarOf(part.resident_bytes, rss)).Show(" ", 3);
  });
  table.title = title + ": " + view.options.style.Bytes(shown.rss_bytes) + " " + shown.moment;
  table.rows_in_log = SIZE_MAX;
  // The parts sum to the title, so a limit that is meant for other tables must not cut them.
  table.ignores_limit = view.IsWholeLog();
  return table;
}

Row JsonOf(const std::optional<RssBreakdown>& reading, const DataTable& table) {
  Row resident;
  Row reserved;
  std::vector<std::string> inferred;
  if (reading) {
    for (const size_t item : table.items) {
      const BreakdownPart& part = reading->parts[item];
      resident.Bytes(part.key, part.resident_bytes).KnownIf(part.is_known);
      reserved.Bytes(part.key, part.reserved_bytes)
          .KnownIf(part.is_known || part.reserved_bytes != 0);
      if (part.is_inferred) inferred.push_back(part.key);
    }
  } else {
    resident.Bytes("unexplained", 0);
  }
  Row row;
  row.Bytes("rss_bytes", reading ? reading->rss_bytes : 0)
      .KnownIf(!reading || reading->is_rss_known);
  row.Object("parts", resident);
  row.Object("reserved", reserved);
  row.Object("details", DetailsOf(reading));
  const RssBreakdown sums = reading.value_or(RssBreakdown());
  row.Bytes("anonymous_bytes", sums.anonymous_bytes);
  row.Bytes("pss_bytes", sums.pss_bytes);
  row.Bytes("swap_bytes", sums.swapped_bytes);
  row.Bytes("estimated_bytes", sums.estimated_bytes);
  row.List("inferred", inferred);
  row.Text("moment", reading ? reading->moment : "").KnownIf(reading.has_value());
  row.Decimal("seconds", reading ? std::optional(reading->seconds) : std::nullopt, 3);
  return row;
}

extern const TableDefinition kTable{.name = "breakdown",
                                    .make = Make,
                                    .queried = Queried::kWhenNamed,
                                    .add_json = AddJson,
                                    .is_page_table = false};

}  // namespace tfmon::report::tables::breakdown

// What some of the bytes in the parts of the RSS are.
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

// In the whole log the details are a line or two under the breakdown.
void WriteLog(const View& view, const DataTable& table, Screen& screen) {
  if (!view.IsWholeLog()) return WriteTable(view, table, screen);
  if (!view.report.breakdown) return;
  std::vector<std::string> large;
  for (const BreakdownDetail& item : view.report.breakdown->details) {
    if (item.resident_bytes > view.report.breakdown->rss_bytes / 200 &&
        item.detail != Detail::kVariables)
      large.push_back(std::string(TitleOf(item.detail)) + ' ' + screen.Bytes(item.resident_bytes));
  }
  if (!large.empty()) screen.Paragraph("Within these: " + Join(large, ", ") + ".", 2);
}

}  // namespace

extern const TableDefinition kTable{
    .name = "details", .make = Make, .queried = Queried::kWhenNamed, .write_log = WriteLog};

}  // namespace tfmon::report::tables::details

// The parts of the RSS at the last reading.
namespace tfmon::report::tables::latest_breakdown {
namespace {

DataTable Make(const View& view) {
  const Report& report = view.report;
  DataTable table = breakdown::PartsOf(view, report.latest_breakdown, "Latest resident memory");
  // Unless it is named, this table is shown only for a run that was cut short or is still going.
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
