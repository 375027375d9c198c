// The command line, the runtime and allocator, the highest RSS, and the events kept.
#include "report/model/names.h"
#include "report/render/rows/table.h"
#include "report/strings/units.h"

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
  screen.Heading("Process");
  for (const Cell& cell : table.row(0).cells) {
    const std::string text = cell.ForPeople(screen.style());
    if (!cell.heading.empty() && !text.empty())
      screen.Line(std::string(cell.heading) + ": " + text, 2);
  }
  const EventSummary& events = view.report.events;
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
