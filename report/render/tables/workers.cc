// All the processes of one run.
#include "report/analysis/remedies/remedies.h"
#include "report/render/rows/table.h"
#include "report/strings/units.h"

namespace tfmon::report::tables::workers {
namespace {

// Each worker was read at a moment of its own, so their PSS does not add up. Instead, files count
// once, and a fork's anonymous memory only as far as it is private.
int64_t TotalPssOf(const std::vector<Worker>& workers) {
  int64_t anonymous_bytes = 0;
  int64_t file_bytes = 0;
  for (const Worker& worker : workers) {
    if (!worker.is_concurrent || !worker.anonymous_bytes) continue;
    const int64_t own = worker.anonymous_bytes.value_or(0);
    anonymous_bytes += worker.is_fork && anonymous_bytes != 0
                           ? std::min(own, worker.private_bytes.value_or(0))
                           : own;
    file_bytes = std::max(file_bytes, worker.rss_bytes.value_or(0) - own);
  }
  return anonymous_bytes + file_bytes;
}

std::string TitleOf(const Report& report, const Style& style) {
  const std::vector<Worker>& workers = report.workers;
  const Needs needs = report.run_needs.value_or(Needs{});
  std::string title = "One run of " + FormatCount(std::ssize(workers)) + " processes";
  if (needs.footprint_bytes) {
    title += ": footprint about " + style.Bytes(needs.footprint_bytes) + ", working set " +
             style.Bytes(needs.working_set_bytes);
  }
  int64_t repeated = 0;
  for (const auto& [identity, bytes] : RepeatedByIdentity(workers)) repeated += bytes;
  return repeated < 1'000'000
             ? title
             : title + "; " + style.Bytes(repeated) + " is the same weights, packed again";
}

DataTable Make(const View& view) {
  DataTable table = TableOf(view.report.workers, [](const Worker& worker, Row& row) {
    row.Text("program", worker.program)
        .Alias("name")
        .Show("Process")
        .ShownAs((worker.depth == 0
                      ? ""
                      : std::string(2 * std::min(worker.depth - 1, 8), '.') + "\\_ ") +
                 worker.program);
    row.Index("pid", worker.pid).Show("Pid");
    row.Count("depth", worker.depth);
    row.Text("ending", worker.ending).Show("End", 3);
    row.Flag("concurrent", worker.is_concurrent);
    row.Count("invokes", worker.invokes).Show("Invokes", 4);
    row.Bytes("footprint_bytes", worker.footprint_bytes).Show("Footprint").Alias("peak");
    row.Bytes("own_bytes", worker.own_bytes)
        .Show("Own", 1)
        .Help("Of its footprint, what no other process has too.");
    row.Bytes("rss_bytes", worker.rss_bytes).Show("RSS", 2);
    row.Bytes("pss_bytes", worker.pss_bytes).ShowOnPage("PSS");
    const bool is_known = worker.rss_bytes && worker.private_bytes;
    row.Bytes("shared_bytes", worker.rss_bytes.value_or(0) - worker.private_bytes.value_or(0))
        .KnownIf(is_known)
        .ShowOnPage("Shared")
        .Help("Of its RSS, what other processes have mapped too.");
    row.Bytes("unshared_bytes", worker.unshared_bytes)
        .AbsentIf(!worker.unshared_bytes)
        .Show("Unshared", 1)
        .Help("What it inherited at its fork, and has become private since.");
    row.Text("leaks", worker.leaks).Show("Leaks", 1);
    std::string findings = Join(worker.findings, "; ");
    row.List("findings", worker.findings).ShowOnPage("Findings").ShownAs(std::move(findings));
  });
  table.title = TitleOf(view.report, view.options.style);
  table.noun = "worker";
  table.rows_in_log = 16;
  return table;
}

void AddJson(const View& view, const DataTable& table, Row& document) {
  std::vector<Row> rows;
  rows.reserve(table.items.size());
  for (const size_t item : table.items) rows.push_back(table.row(item));
  document.List("workers", std::move(rows));
  document.Bytes("total_pss_bytes", TotalPssOf(view.report.workers))
      .AbsentIf(view.report.workers.empty());
}

void WriteLog(const View& view, const DataTable& table, Screen& screen) {
  WriteTable(view, table, screen);
  std::vector<std::string> lines;
  for (const size_t item : table.items) {
    const Worker& worker = view.report.workers[item];
    for (const std::string& finding : worker.findings)
      lines.push_back("Pid " + std::to_string(worker.pid) + ": " + finding);
  }
  const size_t shown = view.RowsShown(lines.size(), 2 * table.rows_in_log);
  for (const std::string& line : std::span(lines).first(shown))
    screen.Paragraph(line, 2, Tone::kWarning);
  screen.More(shown, lines.size(), "finding");
}

}  // namespace

extern const TableDefinition kTable{.name = "workers",
                                    .make = Make,
                                    .queried = Queried::kWhenNamed,
                                    .add_json = AddJson,
                                    .write_log = WriteLog};

}  // namespace tfmon::report::tables::workers
