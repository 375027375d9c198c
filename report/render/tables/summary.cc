// The tables that describe the process as a whole.
#include "report/render/tables/summary.h"

#include <set>
#include <tuple>

#include "report/model/names.h"
#include "report/render/rows/row.h"
#include "report/render/rows/table.h"
#include "report/render/tables/findings.h"
#include "report/render/tables/sites.h"
#include "report/strings/units.h"

namespace tfmon::report::tables {

std::string NeedsText(const Report& report, const Style& style) {
  const auto& [footprint, working_set] = report.needs;
  if (!footprint) return "";
  const bool is_whole = report.footprint.is_measured &&
                        (report.ended == Ending::kExit || report.highest.is_rss_exact) &&
                        !report.Has(Limitation::kProcUnreadable);
  const std::string how = !report.footprint.is_measured ? "about " : is_whole ? "" : "at least ";
  std::string text = "Footprint " + how + style.Bytes(footprint) + ", which the kernel cannot drop";
  if (report.footprint.tmpfs_bytes > *footprint / 20) {
    const std::string& folder = report.footprint.tmpfs_folder;
    text += ", with about " + style.Bytes(report.footprint.tmpfs_bytes) + " of files in " +
            (folder.empty() ? "a tmpfs" : folder);
  }
  return text + ". Working set " + (how.empty() && working_set != footprint ? "about " : how) +
         style.Bytes(working_set) + '.';
}

std::string RssText(const Report& report, const Style& style) {
  if (!report.highest.rss_bytes) return "";
  std::string text = std::string("Highest RSS ") +
                     (report.highest.is_rss_exact ? "" : "at least ") +
                     style.Bytes(report.highest.rss_bytes);
  if (const auto& breakdown = report.breakdown; breakdown && breakdown->anonymous_bytes) {
    text += "; at " + style.Bytes(breakdown->rss_bytes) + ", " +
            style.Bytes(breakdown->anonymous_bytes) + " was anonymous";
    if (breakdown->pss_bytes) text += " and the PSS " + style.Bytes(breakdown->pss_bytes);
  }
  return text + '.';
}

std::string BeyondRssText(const Report& report, const Style& style) {
  const int64_t least = std::max<int64_t>(report.highest.rss_bytes.value_or(0) / 10, 4'000'000);
  const BeyondRss& beyond_rss = report.beyond_rss;
  std::vector<std::string> parts;
  for (const auto* breakdown : {&report.latest_breakdown, &report.breakdown}) {
    if (parts.empty() && *breakdown && (*breakdown)->swapped_bytes >= least)
      parts.push_back(style.Bytes((*breakdown)->swapped_bytes) + " of swap");
  }
  if (beyond_rss.highest_shared_file_bytes >= least) {
    parts.push_back("up to " + style.Bytes(beyond_rss.highest_shared_file_bytes) +
                    " of shared memory in new files of /dev/shm, " +
                    style.Bytes(beyond_rss.shared_file_bytes) + " at the last reading");
  }
  if (const auto& cgroup = beyond_rss.cgroup) {
    // Other processes make it move too.
    const int64_t growth = cgroup->cache_bytes - cgroup->first_cache_bytes;
    if (growth >= std::max<int64_t>(least, 40'000'000) ||
        (cgroup->limit_bytes && cgroup->bytes > *cgroup->limit_bytes / 2)) {
      parts.push_back("its cgroup used " + style.Bytes(cgroup->bytes) +
                      (cgroup->limit_bytes ? " of " + style.Bytes(cgroup->limit_bytes) : "") +
                      ", with " + style.Bytes(cgroup->cache_bytes) + " of page cache" +
                      (growth >= least ? ", which grew by " + style.Bytes(growth) : "") +
                      (cgroup->shared_memory_bytes >= least
                           ? ", and " + style.Bytes(cgroup->shared_memory_bytes) +
                                 " of shared memory and tmpfs files"
                           : ""));
    }
  }
  return parts.empty() ? "" : "Beyond the RSS: " + Join(parts, "; ") + '.';
}

std::string OutOfMemoryText(const Report& report, const Style& style) {
  const bool was_at_limit = WasKilledAtItsLimit(report);
  if (report.end.signal && !report.end.is_out_of_memory && !was_at_limit) {
    return "The kernel had just killed a process for want of memory. Whether it was this one is "
           "unknown.";
  }
  if (report.end.is_out_of_memory != true && !was_at_limit) return "";
  std::string text = was_at_limit ? "It probably ran out of memory: when it ended, its cgroup was "
                                    "nearly full of memory that the kernel cannot drop"
                                  : "The kernel killed it for being out of memory";
  if (const auto& cgroup = report.beyond_rss.cgroup; cgroup && cgroup->limit_bytes)
    text += (was_at_limit ? "; its limit is " : "; its cgroup's limit is ") +
            style.Bytes(cgroup->limit_bytes);
  text += '.';
  if (!report.findings.empty() && report.findings[0].kind->is_leak)
    return text + " Growing: " + HeadlineOf(report, report.findings[0]) + '.';
  const auto holders = Ranked(report.owners, HeldNow);
  // The counted blocks may be a small part of what the kernel saw.
  if (holders.empty() || report.total.live_bytes < report.footprint.latest_bytes.value_or(0) / 3)
    return text;
  return text + " Most was held by " + DisplayName(report, *holders[0]) + " (" +
         style.Bytes(HeldNow(*holders[0])) + ").";
}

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

}  // namespace tfmon::report::tables

// How the run ended, its peak, and what its figures lack.
namespace tfmon::report::tables::summary {
namespace {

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
    row.Decimal("seconds", report.seconds, 3);
    row.Decimal("checkpoint_unix_seconds",
                static_cast<double>(report.checkpoint_unix_nanoseconds.value_or(0)) / 1e9, 3)
        .AbsentIf(!report.checkpoint_unix_nanoseconds);
    row.Flag("paused", report.is_paused);
    row.Flag("partial", report.is_partial);
    row.Flag("sees_malloc", report.sees_malloc);
    row.Flag("counts_are_whole", report.counts_are_whole);
    row.Bytes("peak_uncertainty_bytes", report.peak_uncertainty_bytes);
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
    row.Bytes("tmpfs_bytes", report.footprint.tmpfs_bytes).KnownIf(report.footprint.is_measured);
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
  document.Object("peak_reached", peak);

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

void WriteTitle(const Report& report, Screen& screen) {
  std::string title = "tfmon: " + report.program + " (";
  if (!report.label.empty()) title += report.label + ", ";
  title += "pid " + std::to_string(report.pid) + ") ";
  title += EndingOf(report) + (report.HasCleanedUp() ? " after " : ", last recorded at ");
  title += FormatSeconds(report.seconds);
  if (report.is_paused) title += ", paused";
  screen.Heading(title);
  if (report.is_partial) screen.Paragraph(kPartial, 2, Tone::kBad);
}

// Largest first. The phases of a delegate's nodes say nothing where its layers are known.
std::vector<std::pair<std::string, int64_t>> HoldersOfPeak(const Report& report) {
  std::set<std::tuple<int, int, int>> with_layers;
  for (const LayerInfo& layer : report.layers) {
    if (layer.IsInsideDelegate())
      with_layers.emplace(layer.model, layer.subgraph, layer.delegate_node);
  }
  std::vector<std::pair<std::string, int64_t>> holders;
  int64_t in_layers = 0;
  for (const Owner* owner : Ranked(report.owners, HeldAtPeak)) {
    if (owner->IsOp() && with_layers.contains({owner->model, owner->subgraph, owner->node})) {
      in_layers += HeldAtPeak(*owner);
    } else if (holders.size() < 3) {
      holders.emplace_back(DisplayName(report, *owner), HeldAtPeak(*owner));
    }
  }
  int64_t variables = 0;
  const RssBreakdown breakdown = report.breakdown.value_or(RssBreakdown());
  for (const BreakdownDetail& item : breakdown.details) {
    if (item.detail == Detail::kVariables && item.part == Part::kDelegateWorkspace)
      variables = std::min(item.reserved_bytes, in_layers);
  }
  if (variables > 0) holders.emplace_back("resource variables", variables);
  in_layers -= variables;
  if (in_layers != 0) holders.emplace_back("the layers in XNNPACK", in_layers);
  std::stable_sort(holders.begin(), holders.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  return holders;
}

void WritePeak(const View& view, Screen& screen) {
  const Report& report = view.report;
  if (!report.sees_malloc) {
    screen.Paragraph("Peak and heap: unknown, because tfmon did not see this program's malloc.", 2);
    return;
  }
  std::string peak = "Peak " + screen.Bytes(report.total.peak_bytes) + " in live blocks";
  if (report.peak_uncertainty_bytes > 0) {
    peak += " (within " + screen.Bytes(report.peak_uncertainty_bytes) + ")";
  }
  peak += ", reached in " + DisplayName(report, report.owners[report.owner_at_peak]);
  if (report.invokes_at_peak > 0) {
    peak += " after " + FormatCountOf(report.invokes_at_peak, "invoke");
  } else if (report.cycles.invokes > 0) {
    peak += " before any invoke had ended";
  }
  screen.Paragraph(peak + ".", 2);

  const auto holders = HoldersOfPeak(report);
  std::string held;
  for (size_t rank = 0; rank < std::min<size_t>(holders.size(), 3); ++rank) {
    held += (rank == 0 ? "Held then by " : ", ") + holders[rank].first + " (" +
            screen.Bytes(holders[rank].second) + ")";
  }
  if (holders.size() > 1) screen.Paragraph(held + ".", 2);
  if (const std::string sites = LargestSitesText(view, &Figures::bytes_at_peak); !sites.empty())
    screen.Paragraph("Its largest sites: " + sites + '.', 2);
  screen.Paragraph(FormatCountOf(report.total.allocations, "allocation") + " of " +
                       screen.Bytes(report.total.allocated_bytes) + " in all; " +
                       screen.Bytes(report.total.live_bytes) + " live " +
                       (report.checkpoint_unix_nanoseconds ? "at the checkpoint."
                        : report.ended == Ending::kRunning ? "now."
                                                           : "at the end."),
                   2);
}

void WriteActivity(const Report& report, Screen& screen) {
  if (report.attached == Route::kNone) return;
  std::string counts = FormatCountOf(report.cycles.invokes, "invoke");
  if (report.KnowsInterpreters())
    counts = FormatCountOf(report.cycles.interpreters_created, "interpreter") + ", " + counts;
  // The hooks do not tell models apart.
  if (report.attached == Route::kKernels) {
    int64_t models = 0;
    for (const ModelInfo& model : report.models) models += model.versions;
    counts = FormatCountOf(models, "model") + ", " + counts;
  }
  screen.Paragraph(counts + ", seen through the " + std::string(NameOf(report.attached)) + ".", 2);
}

void WriteVerdict(const LeakVerdict& verdict, Screen& screen) {
  screen.Paragraph(VerdictText(verdict), 2,
                   verdict.answer == Leaks::kFound ? Tone::kBad : Tone::kPlain);
  if (verdict.fit && verdict.fit->to > verdict.fit->from)
    screen.Paragraph(HistoryText(*verdict.fit, screen.style()), 4, Tone::kFaint);
}

void AddThreads(const View& view, std::vector<Notice>& notices) {
  const Report& report = view.report;
  const bool was_killed = report.ended == Ending::kKilled;
  std::vector<InFlight> threads = BusyThreads(report);
  if (was_killed) {
    std::string text = OutOfMemoryText(report, view.options.style);
    if (text.empty() && report.end.signal) text = "The run did not end cleanly.";
    if (text.empty() && report.IsWatched()) return;
    if (text.empty() && report.footprint.managed_heap == ManagedHeap::kGo)
      text =
          "A Go program exits by a bare system call, so only 'tfmon run' can tell that from a "
          "kill.";
    if (text.empty()) {
      text =
          "The run did not end cleanly: a signal, a crash or a bare system call ended it, "
          "unless it still runs in another container.";
    }
    if (threads.empty() && !report.checkpoint_unix_nanoseconds) text += " No thread was in an op.";
    if (const std::string sites = LargestSitesText(view, &Figures::live_bytes); !sites.empty())
      text += " It then held " + sites + '.';
    notices.push_back({Tone::kBad, text});
  }
  std::stable_sort(threads.begin(), threads.end(), [](const InFlight& a, const InFlight& b) {
    return a.requested_bytes > b.requested_bytes;
  });
  const size_t shown = view.RowsShown(threads.size(), 8);
  for (const InFlight& thread : std::span(threads).first(shown)) {
    std::string text = "Thread " + std::to_string(thread.thread) +
                       (report.ended == Ending::kRunning ? " is in " : " was in ") +
                       DisplayName(report, report.owners[thread.owner]);
    if (thread.requested_bytes != 0) {
      text +=
          ", with a request for " + view.options.style.Bytes(thread.requested_bytes) + " under way";
    }
    notices.push_back({was_killed ? Tone::kWarning : Tone::kPlain, text + "."});
  }
  if (shown < threads.size())
    notices.push_back({Tone::kFaint, AndMore(threads.size() - shown, "thread")});
}

void WriteLog(const View& view, const DataTable& /*table*/, Screen& screen) {
  WriteTitle(view.report, screen);
  if (const std::string text = NeedsText(view.report, screen.style()); !text.empty())
    screen.Paragraph(text, 2, Tone::kStrong);
  WritePeak(view, screen);
  if (const std::string text = RssText(view.report, screen.style()); !text.empty())
    screen.Paragraph(text, 2);
  WriteActivity(view.report, screen);
  WriteVerdict(view.report.leaks, screen);
  for (const Notice& notice : NoticesOf(view)) screen.Paragraph(notice.text, 2, notice.tone);
  for (const Note& note : view.report.notes)
    screen.Paragraph("Note: " + note.text, 2, Tone::kWarning);
}

}  // namespace

std::vector<Notice> NoticesOf(const View& view) {
  const Report& report = view.report;
  std::vector<Notice> notices;
  if (report.forked_from != 0) {
    notices.push_back({Tone::kPlain, "Forked from pid " + std::to_string(report.forked_from) +
                                         ", whose counts up to the fork are included."});
  }
  AddThreads(view, notices);
  if (std::string text = BeyondRssText(report, view.options.style); !text.empty())
    notices.push_back({Tone::kWarning, std::move(text)});
  if (const auto& refused = report.refused) {
    // A negative size that was passed to malloc does not fit a signed figure.
    const std::string size = refused->bytes > INT64_MAX
                                 ? std::to_string(refused->bytes) + " B"
                                 : view.options.style.Bytes(static_cast<int64_t>(refused->bytes));
    notices.push_back({Tone::kBad, "The allocator refused " +
                                       FormatCountOf(refused->count, "request") +
                                       (refused->count == 1 ? ": " : ", the latest ") + size +
                                       " in " + DisplayName(report, report.owners[refused->owner]) +
                                       ", thread " + std::to_string(refused->thread) + "."});
  }
  return notices;
}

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
