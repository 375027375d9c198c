// The tables of conclusions: findings with their histories, and remedies.
#include "report/render/tables/findings.h"

#include <algorithm>
#include <string_view>

#include "report/analysis/leaks/leak_findings.h"
#include "report/analysis/leaks/shapes.h"
#include "report/model/names.h"
#include "report/model/sites.h"
#include "report/render/rows/row.h"
#include "report/render/rows/table.h"
#include "report/render/tables/sites.h"
#include "report/strings/units.h"

namespace tfmon::report::tables {

std::string VerdictText(const LeakVerdict& verdict) {
  const std::string text = "Leaks: " + std::string(NameOf(verdict.answer));
  return verdict.answer == Leaks::kFound ? text + '.' : text + "; " + verdict.reason + '.';
}

std::string HistoryText(const Fit& fit, const Style& style) {
  constexpr size_t kMostMarks = 24;
  constexpr std::string_view kHeights = "_.:-=+*#";
  const std::vector<Window>& windows = fit.series.windows;
  if (windows.empty()) return "";
  const size_t marks = std::min(kMostMarks, windows.size());
  std::vector<double> floors;
  floors.reserve(marks);
  for (size_t mark = 0; mark < marks; ++mark) {
    floors.push_back(leaks::FloorOf(windows, {mark * windows.size() / marks,
                                              (mark + 1) * windows.size() / marks - 1})
                         .bytes);
  }
  const auto [lowest, highest] = std::minmax_element(floors.begin(), floors.end());
  // A level that barely moves must not look like a mountain.
  const double range = std::max({*highest - *lowest, fit.to > fit.from ? 0 : *highest / 10, 1.0});
  std::string text = "Memory held: " + style.Bytes(Rounded(windows.front().low)) + ' ';
  for (const double floor : floors) {
    text += kHeights[std::min(kHeights.size() - 1,
                              static_cast<size_t>((floor - *lowest) / range * kHeights.size()))];
  }
  return text + ' ' + style.Bytes(Rounded(windows.back().low)) + ", over " +
         leaks::SpanText(fit.axis, fit.series.span);
}

std::optional<Row> HistoryRow(const std::optional<Fit>& fit) {
  if (!fit) return std::nullopt;
  const int decimals = fit->axis == AxisKind::kIdleTime ? 6 : 0;
  Row row;
  row.Text("unit", NameOf(fit->axis));
  row.Decimal("span", fit->series.span, decimals);
  row.Decimal("window_span", fit->series.window_span, decimals);
  row.List("low_bytes", std::vector<int>());
  row.List("high_bytes", std::vector<int>());
  for (const Window& window : fit->series.windows) {
    row["low_bytes"].items.push_back({.kind = Cell::Kind::kBytes, .number = Rounded(window.low)});
    row["high_bytes"].items.push_back({.kind = Cell::Kind::kBytes, .number = Rounded(window.high)});
  }
  Row line;
  line.Decimal("from", fit->from, decimals);
  line.Decimal("to", fit->to, decimals);
  line.Bytes("from_bytes", Rounded(fit->from_bytes));
  if (fit->rate < 1) {
    line.Amount("bytes_per_unit", fit->rate);
  } else {
    line.Decimal("bytes_per_unit", fit->rate, 3);
  }
  row.Object("fit", fit->to > fit->from ? std::optional(line) : std::nullopt);
  return row;
}

}  // namespace tfmon::report::tables

// What looks wrong, with its evidence and advice.
namespace tfmon::report::tables::findings {
namespace {

DataTable Make(const View& view) {
  return TableOf(view.report.findings, [view](const Finding& finding, Row& row) {
    const Report& report = view.report;
    row.Text("kind", finding.kind != nullptr ? finding.kind->key : "");
    row.Amount("bytes", finding.bytes).Alias("peak");
    AddOwner(row, finding.owner ? report.owners[*finding.owner] : Owner{.name = "allocator"});
    row.Flag("outside_tflite", finding.is_outside_tflite);
    row.Text("evidence", finding.evidence);
    row.Text("advice", finding.advice);
    const FrameResolver& resolve = view.options.resolve_frame;
    row.List("site", SiteName{FramesPastAllocators(report, finding.site, resolve)}.FrameTexts())
        .AbsentIf(finding.site.empty());
    AddLine(row, NameSite(report, finding.site, resolve));
    row.Text("command", finding.command).AbsentIf(finding.command.empty());
    row.Bytes("bytes_per_thread", finding.bytes_per_thread).AbsentIf(!finding.bytes_per_thread);
    row.Bytes("bytes_per_hour", finding.bytes_per_hour).AbsentIf(!finding.bytes_per_hour);
    row.Decimal("seconds_left", finding.seconds_left, 1).AbsentIf(!finding.seconds_left);
    row.Count("idle_interpreters", finding.idle_interpreters).AbsentIf(!finding.idle_interpreters);
    if (view.is_json) row.Object("history", HistoryRow(finding.fit));
  });
}

void WriteSite(const View& view, const Finding& finding, Screen& screen) {
  constexpr size_t kMostFrames = 4;
  const std::vector<std::string> lines = LinesOfStack(view, finding.site, kMostFrames);
  for (size_t index = 0; index < lines.size(); ++index)
    screen.Line((index == 0 ? "Site: " : "      ") + lines[index], 4);
}

// The first in full, and the others by name only.
void WriteAlike(const View& view, const std::vector<const Finding*>& alike, Screen& screen) {
  const Report& report = view.report;
  constexpr size_t kMostNamed = 4;
  const Finding& first = *alike[0];
  screen.Paragraph(HeadlineOf(report, first), 2, first.kind->is_leak ? Tone::kBad : Tone::kWarning);
  screen.Paragraph(first.evidence, 4);
  if (first.fit) screen.Paragraph(HistoryText(*first.fit, screen.style()), 4, Tone::kFaint);
  WriteSite(view, first, screen);
  WriteCommand(first.command, screen, 4);
  // Within one owner, only their sites tell them apart.
  const bool has_sites = std::ranges::any_of(
      std::span(alike).subspan(1),
      [&](const Finding* other) { return other->owner == first.owner && !other->site.empty(); });
  const size_t named = std::min(alike.size(), has_sites ? 2 * kMostNamed : kMostNamed);
  std::string others;
  for (size_t index = 1; index < named; ++index) {
    const Finding& other = *alike[index];
    if (has_sites) {
      const SiteName name = NameSite(report, other.site, view.options.resolve_frame);
      screen.Paragraph("Also " + screen.style().Amount(other.bytes) +
                           (other.owner == first.owner ? "" : " in " + DisplayName(report, other)) +
                           " at " + name.Text(),
                       4);
      if (const std::string source = name.Source(); !source.empty())
        screen.Line(source, 8, Tone::kFaint);
    } else {
      others += (index == 1 ? "Also " : ", ") + DisplayName(report, other) + " (" +
                screen.style().Amount(other.bytes) + ")";
    }
  }
  if (alike.size() > named)
    others += (has_sites ? "And " : " and ") + std::to_string(alike.size() - named) + " more";
  if (!others.empty()) screen.Paragraph(others + ".", 4);
  screen.Paragraph("Advice: " + first.advice, 4);
}

void WriteLog(const View& view, const DataTable& table, Screen& screen) {
  const Report& report = view.report;
  if (view.IsWholeLog() && report.Has(Limitation::kFromDump)) return;
  // "none" is a verdict on the run, and not on what a filter left.
  screen.Heading(report.findings.empty() ? "Findings: none"
                 : table.items.empty()   ? "Findings: no match"
                                         : "Findings");
  std::vector<std::vector<const Finding*>> groups;
  if (view.options.limit) {
    for (const size_t item : table.items) groups.push_back({&report.findings[item]});
  } else {
    groups = GroupAlike(report, table.items);
  }
  const size_t shown = view.RowsShown(groups.size(), table.rows_in_log);
  for (size_t index = 0; index < shown; ++index) WriteAlike(view, groups[index], screen);
  screen.More(shown, groups.size(), "finding");
  screen.Paragraph(VerdictText(report.leaks), 2, Tone::kFaint);
}

}  // namespace

std::vector<std::vector<const Finding*>> GroupAlike(const Report& report,
                                                    const std::vector<size_t>& items) {
  std::vector<std::vector<const Finding*>> groups;
  for (const size_t item : items) {
    const Finding& finding = report.findings[item];
    const auto group = std::find_if(groups.begin(), groups.end(), [&](const auto& alike) {
      return alike[0]->kind == finding.kind && alike[0]->advice == finding.advice &&
             alike[0]->is_outside_tflite == finding.is_outside_tflite &&
             alike[0]->was_freed == finding.was_freed && alike[0]->command == finding.command;
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(&finding);
  }
  return groups;
}

extern const TableDefinition kTable{.name = "findings",
                                    .make = Make,
                                    .queried = Queried::kWhenNamed,
                                    .write_log = WriteLog,
                                    .is_page_table = false};

}  // namespace tfmon::report::tables::findings

// What to change, and what it would save.
namespace tfmon::report::tables::remedies {
namespace {

DataTable Make(const View& view) {
  DataTable table =
      TableOf(view.report.remedies, [](const Remedy& remedy, Row& row) { row = RowOf(remedy); });
  table.title = "Remedies ('tfmon advise' shows how)";
  table.noun = "change";
  table.rows_in_log = SIZE_MAX;
  return table;
}

}  // namespace

std::string SavingsOf(const Remedy& remedy, const Style& style) {
  const auto less = [&](int64_t bytes, const std::string& what) {
    if (bytes == 0) return (remedy.is_bound ? "no less " : "the same ") + what;
    return (remedy.is_bound ? "at most " : "") + style.Bytes(bytes) + " less " + what;
  };
  return less(remedy.working_set_bytes, "working set") + ", " +
         less(remedy.footprint_bytes, "footprint") + ", " + less(remedy.RssBytes(), "RSS");
}

Row RowOf(const Remedy& remedy) {
  Row row;
  row.Text("key", remedy.key).Alias("name");
  row.Text("title", remedy.title).Show("Change");
  row.Bytes("saves_working_set_bytes", remedy.working_set_bytes)
      .Show("Less working set")
      .Alias("peak");
  row.Bytes("saves_footprint_bytes", remedy.footprint_bytes).Show("Less footprint");
  row.Bytes("saves_rss_bytes", remedy.RssBytes());
  row.Bytes("saves_anonymous_bytes", remedy.anonymous_bytes);
  row.Flag("at_most", remedy.is_bound).Show(" ").ShownAs(remedy.is_bound ? "at most" : "");
  row.Flag("is_flag", remedy.is_flag).Show("  ", 1).ShownAs(remedy.is_flag ? "--apply" : "");
  row.Text("how", remedy.code.empty() ? remedy.how : remedy.how + '\n' + remedy.code);
  row.Text("cost", remedy.cost);
  row.List("models", remedy.models);
  row.Text("language", remedy.language).AbsentIf(remedy.code.empty());
  return row;
}

extern const TableDefinition kTable{
    .name = "remedies", .make = Make, .queried = Queried::kWhenNamed, .is_page_table = false};

}  // namespace tfmon::report::tables::remedies
