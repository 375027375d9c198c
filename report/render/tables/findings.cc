// What looks wrong, with its evidence and advice.
#include "report/render/tables/findings.h"

#include "report/model/frames.h"
#include "report/model/names.h"
#include "report/render/rows/owner_columns.h"
#include "report/render/tables/history.h"
#include "report/render/tables/stacks.h"
#include "report/strings/units.h"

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
    row.List("site", FramesOf(report, finding.site, view.options.resolve_frame))
        .AbsentIf(finding.site.empty());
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
  std::string others;
  for (size_t index = 1; index < std::min(alike.size(), kMostNamed); ++index) {
    others += (index == 1 ? "Also " : ", ") + PlaceOf(report, *alike[index]) + " (" +
              screen.style().Amount(alike[index]->bytes) + ")";
  }
  if (alike.size() > kMostNamed)
    others += " and " + std::to_string(alike.size() - kMostNamed) + " more";
  if (!others.empty()) screen.Paragraph(others + ".", 4);
  screen.Paragraph("Advice: " + first.advice, 4);
}

void WriteLog(const View& view, const DataTable& table, Screen& screen) {
  const Report& report = view.report;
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
  // The summary has it, if it is there.
  if (!view.HasSummary() && report.leaks.answer != Leaks::kFound)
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
             alike[0]->is_outside_tflite == finding.is_outside_tflite;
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
