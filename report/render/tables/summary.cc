// The tables that describe the process as a whole.
#include "report/model/names.h"
#include "report/render/rows/row.h"
#include "report/render/rows/table.h"
#include "report/render/tables/findings.h"
#include "report/render/tables/first_screen.h"
#include "report/strings/units.h"

// How the run ended, what it needs, and what its figures lack. In the log it is the first screen.
namespace tfmon::report::tables::summary {
namespace {

Row BeyondRssRow(const Report& report) {
  const BeyondRss& beyond_rss = report.beyond_rss;
  Row row;
  row.Bytes("shared_memory_bytes", beyond_rss.shared_file_bytes);
  row.Bytes("highest_shared_memory_bytes", beyond_rss.highest_shared_file_bytes);
  std::optional<Row> cgroup;
  if (beyond_rss.cgroup) {
    cgroup.emplace().Bytes("used_bytes", beyond_rss.cgroup->bytes);
    cgroup->Bytes("page_cache_bytes", beyond_rss.cgroup->cache_bytes);
    cgroup->Bytes("page_cache_growth_bytes",
                  beyond_rss.cgroup->cache_bytes - beyond_rss.cgroup->first_cache_bytes);
    cgroup->Bytes("shared_memory_bytes", beyond_rss.cgroup->shared_memory_bytes);
    cgroup->Bytes("limit_bytes", beyond_rss.cgroup->limit_bytes);
  }
  row.Object("cgroup", cgroup);
  return row;
}

DataTable Make(const View& view) {
  return TableOf(std::vector<int>(1), [&report = view.report](int /*item*/, Row& row) {
    row.Count("format_version", report.format_version);
    row.Text("ended", NameOf(report.ended));
    row.Text("attached", NameOf(report.attached));
    row.Text("program", report.program);
    row.Count("pid", report.pid);
    row.Count("forked_from", report.forked_from).AbsentIf(report.forked_from == 0);
    row.Text("command_line", report.command_line);
    row.Text("host_allocator", report.host_allocator);
    row.Text("runtime_path", report.runtime_path);
    row.Decimal("started_unix_seconds", static_cast<double>(report.started_unix_nanoseconds) / 1e9,
                3);
    row.Decimal("seconds", report.seconds, 3).KnownIf(!report.IsSnapshot());
    row.Decimal("checkpoint_unix_seconds",
                static_cast<double>(report.checkpoint_unix_nanoseconds.value_or(0)) / 1e9, 3)
        .AbsentIf(!report.checkpoint_unix_nanoseconds);
    row.Flag("paused", report.is_paused);
    row.Flag("partial", report.is_partial);
    row.Flag("sees_malloc", report.sees_malloc);
    row.Flag("counts_are_whole", report.counts_are_whole);
    row.Bytes("peak_uncertainty_bytes", report.peak_uncertainty_bytes)
        .KnownIf(!report.IsSnapshot());
    row.Index("stack_min_bytes", report.stack_min_bytes.value_or(-1));
    AddCycles(row, report, report.cycles);
    row.Text("leaks", NameOf(report.leaks.answer));
    const End& end = report.end;
    row.Text("ended_by", NameOf(end.exit.value_or(Exit::kNormal))).KnownIf(end.exit.has_value());
    row.Count("exit_status", end.status);
    row.Count("exit_signal", end.signal);
    row.Flag("out_of_memory", end.is_out_of_memory == true)
        .KnownIf(end.is_out_of_memory.has_value());
    row.Bytes("footprint_bytes", report.needs.footprint_bytes);
    row.Bytes("working_set_bytes", report.needs.working_set_bytes);
    row.Bytes("tmpfs_bytes", report.footprint.tmpfs_bytes)
        .KnownIf(report.footprint.is_measured && !report.IsSnapshot());
    const Needs of_run = report.workers.empty() ? Needs{} : report.run_needs.value_or(Needs{});
    row.Bytes("run_footprint_bytes", of_run.footprint_bytes);
    row.Bytes("run_working_set_bytes", of_run.working_set_bytes);
    row.Bytes("highest_rss_bytes", report.highest.rss_bytes);
    row.Flag("highest_rss_is_exact", report.highest.is_rss_exact);
    row.Count("parent_pid", report.ancestry.parent_pid).AbsentIf(report.ancestry.parent_pid == 0);
    row.Bytes("unshared_bytes", report.ancestry.unshared_bytes)
        .AbsentIf(!report.ancestry.unshared_bytes);
  });
}

void AddJson(const View& view, const DataTable& table, Row& document) {
  const Report& report = view.report;
  for (Cell& cell : table.row(0).cells) document.cells.push_back(std::move(cell));
  // The label is no column, since in the CSV `label` is an owner's.
  document.Text("label", report.label).AbsentIf(report.label.empty());

  Row peak;
  peak.Count("invokes", report.invokes_at_peak);
  AddOwner(peak, report.owners[report.owner_at_peak]);
  document.Object("peak_reached", peak).KnownIf(!report.IsSnapshot());

  document.Object("beyond_rss", BeyondRssRow(report));

  Row verdict;
  verdict.Text("reason", report.leaks.reason);
  verdict.Bytes("ruled_out_bytes_per_invoke", report.leaks.ruled_out_per_invoke);
  verdict.Bytes("ruled_out_bytes_per_interpreter", report.leaks.ruled_out_per_interpreter);
  verdict.Bytes("ruled_out_bytes_outside_blocks", report.leaks.ruled_out_outside_blocks);
  verdict.Object("history", HistoryRow(report.leaks.fit));
  document.Object("leak_verdict", verdict);

  std::vector<Row> notes;
  for (const Note& note : report.notes) {
    notes.emplace_back().Text("key", note.key);
    notes.back().Text("text", note.text);
  }
  document.List("notes", notes);

  std::vector<Row> threads;
  for (const InFlight& thread : BusyThreads(report)) {
    threads.emplace_back().Count("thread", thread.thread);
    AddOwner(threads.back(), report.owners[thread.owner]);
    threads.back().Bytes("requested_bytes", thread.requested_bytes);
  }
  document.List("in_flight", threads);

  std::optional<Row> refused;
  if (report.refused) {
    Row& row = refused.emplace();
    row.Count("thread", report.refused->thread);
    AddOwner(row, report.owners[report.refused->owner]);
    row.Unsigned("bytes", report.refused->bytes);
    row.Count("count", report.refused->count);
  }
  document.Object("refused", refused);
}

void WriteLog(const View& view, const DataTable& /*table*/, Screen& screen) {
  first_screen::Write(view, screen);
}

}  // namespace

extern const TableDefinition kTable{.name = "summary",
                                    .make = Make,
                                    .queried = Queried::kWhenNamed,
                                    .add_json = AddJson,
                                    .write_log = WriteLog,
                                    .is_page_table = false};

}  // namespace tfmon::report::tables::summary

// The command line, the runtime and allocator, the highest RSS, and the events kept.
namespace tfmon::report::tables::process {
namespace {

DataTable Make(const View& view) {
  return TableOf(std::vector<int>(1), [&report = view.report](int /*item*/, Row& row) {
    row.Text("command_line", report.command_line).Show("Command");
    row.Text("runtime_path", report.runtime_path).Show("Runtime");
    row.Text("host_allocator", report.host_allocator).Show("Allocator");
    const std::optional<int64_t> highest = report.highest.rss_bytes;
    row.Bytes("highest_rss_bytes", highest)
        .Show(report.highest.is_rss_exact ? "Highest RSS" : "Highest RSS, at least")
        .BlankIf(!highest);
    row.Unsigned("events_capacity", report.events.capacity);
    row.Unsigned("events_kept", report.events.kept);
    row.Unsigned("events_lost", report.events.lost);
  });
}

void AddJson(const View& view, const DataTable& /*table*/, Row& document) {
  const Report& report = view.report;
  document.Text("library_version", report.library_version).KnownIf(!report.library_version.empty());
  std::vector<Row> modules;
  for (const ModuleInfo& module : report.modules) {
    modules.emplace_back().Text("path", module.path);
    modules.back().Text("build_id", module.build_id);
  }
  document.List("modules", modules);

  std::optional<Row> usage;
  if (report.memory_usage) {
    Row& row = usage.emplace();
    row.Count("mem_footprint_kb", report.memory_usage->mem_footprint_kb);
    const auto add = [&](const char* key, int64_t bytes) {
      row.Bytes(key, bytes).KnownIf(bytes != MemoryUsage::kNotKnown);
    };
    add("total_allocated_bytes", report.memory_usage->total_allocated_bytes);
    add("in_use_allocated_bytes", report.memory_usage->in_use_allocated_bytes);
    add("private_footprint_bytes", report.memory_usage->private_footprint_bytes);
  }
  document.Object("memory_usage", usage);

  Row events;
  events.Unsigned("capacity", report.events.capacity);
  events.Unsigned("kept", report.events.kept);
  events.Unsigned("lost", report.events.lost);
  events.Text("when_full", NameOf(report.events.when_full));
  events.Unsigned("min_block_bytes", report.events.min_block_bytes);
  events.Flag("has_gaps", report.events.has_gaps);
  document.Object("events", events);
}

void WriteLog(const View& view, const DataTable& table, Screen& screen) {
  if (view.IsWholeLog() && view.report.Has(Limitation::kFromDump)) return;
  screen.Heading("Process");
  for (const Cell& cell : table.row(0).cells) {
    const std::string text = cell.ForPeople(screen.style());
    if (!cell.heading.empty() && !text.empty())
      screen.Line(std::string(cell.heading) + ": " + text, 2);
  }
  if (const auto& breakdown = view.report.breakdown; breakdown && breakdown->anonymous_bytes) {
    screen.Line(
        "Anonymous memory: " + screen.Bytes(breakdown->anonymous_bytes) +
            (breakdown->pss_bytes ? ", and PSS: " + screen.Bytes(breakdown->pss_bytes) : "") +
            ", when the RSS was " + screen.Bytes(breakdown->rss_bytes),
        2);
  }
  // Events serve only the timelines, which say what they lack.
  if (view.IsWholeLog()) return;
  const EventSummary& events = view.report.events;
  if (view.report.IsSnapshot()) return;
  if (events.capacity == 0) return screen.Paragraph("Events: off", 2);
  std::string text =
      "Events: " + FormatCount(events.kept) + " kept, " + FormatCount(events.lost) + " lost";
  if (events.lost > 0) {
    text += events.LacksOldest() ? " (the oldest)" : " (the newest)";
    text += ". Only timelines lack them; TFMON_BUFFER_EVENTS keeps more.";
  }
  screen.Paragraph(text, 2);
}

}  // namespace

extern const TableDefinition kTable{.name = "process",
                                    .make = Make,
                                    .queried = Queried::kWhenNamed,
                                    .add_json = AddJson,
                                    .write_log = WriteLog,
                                    .is_page_table = false};

}  // namespace tfmon::report::tables::process
