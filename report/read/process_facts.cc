#include "report/read/process_facts.h"

#include <algorithm>

#include "report/read/time_scale.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

void ReadEnd(const Process& process, Report& report) {
  End& end = report.end;
  if (report.ended == Ending::kExit) {
    const auto stored = static_cast<uint64_t>(process.exit.Get().value_or(0));
    end.exit =
        stored <= static_cast<uint64_t>(Exit::kExec) ? static_cast<Exit>(stored) : Exit::kImmediate;
    end.is_out_of_memory = false;
  }
  end.status = process.exit_status.Get();
  end.signal = process.exit_signal.Get();
  if (const auto stored = process.was_out_of_memory.Get()) end.is_out_of_memory = *stored != 0;
}

void ReadMarks(const Process& process, Report& report) {
  Marks& highest = report.highest;
  highest.seen_rss_bytes = process.highest_seen_rss_bytes.Get();
  highest.seen_anonymous_bytes = process.highest_seen_anonymous_bytes.Get();
  highest.is_rss_exact = process.highest_rss_bytes.Get().has_value();
  highest.rss_bytes = std::max(process.highest_rss_bytes.Get(), highest.seen_rss_bytes);
  // The kernel's mark is brought up to date only now and then, so smaps can show a little more.
  for (const auto* breakdown : {&report.breakdown, &report.latest_breakdown}) {
    if (!*breakdown) continue;
    highest.rss_bytes =
        std::max<std::optional<int64_t>>(highest.rss_bytes, (*breakdown)->rss_bytes);
    highest.seen_anonymous_bytes =
        std::max(highest.seen_anonymous_bytes, (*breakdown)->anonymous_bytes);
  }
  if (!report.memory_usage) return;
  MemoryUsage& usage = *report.memory_usage;
  const int64_t bytes = std::max(highest.rss_bytes.value_or(0), usage.mem_footprint_kb * 1024);
  highest.rss_bytes = bytes;
  usage.mem_footprint_kb = bytes / 1024;
  if (usage.private_footprint_bytes != MemoryUsage::kNotKnown)
    usage.private_footprint_bytes = std::max(usage.private_footprint_bytes, bytes);
}

void ReadOutside(Snapshot& snapshot, Outside& outside) {
  const Process& process = snapshot.header;
  outside.highest_shared_file_bytes = process.highest_shared_file_bytes.Get();
  outside.shared_file_bytes = process.shared_file_bytes.Get();
  const std::optional<int64_t> bytes = process.cgroup_bytes.Get();
  if (!bytes) return;
  const std::optional<int64_t> limit = process.cgroup_limit_bytes.Get();
  outside.cgroup = {snapshot.Copy(process.cgroup_folder.Get().value_or(0)), *bytes,
                    process.cgroup_cache_bytes.Get().value_or(0),
                    process.first_cgroup_cache_bytes.Get().value_or(0),
                    limit > 0 ? limit : std::nullopt};
}

void ReadKinship(const Header& header, Kinship& kinship) {
  if (const auto root = header.root_pid.Get())
    kinship.run = {*root, header.root_start.Get().value_or(0)};
  kinship.parent_pid = static_cast<int>(header.parent_pid.Get().value_or(0));
  kinship.worker_pid = static_cast<int>(header.worker_pid.Get().value_or(0));
  if (const auto ticks = header.fork_ticks.Get())
    kinship.born_seconds = TimeScale(header).Seconds(*ticks);
  kinship.inherited_bytes = header.inherited_bytes.Get().value_or(0);
  kinship.unshared_bytes = header.unshared_bytes.Get();
}

void AddProcessNotes(const Process& process, Report& report) {
  constexpr int64_t kLeastGapBytes = 8'000'000;
  const int64_t highest = report.highest.rss_bytes.value_or(0);
  if (const auto& breakdown = report.breakdown;
      breakdown && highest - breakdown->rss_bytes > std::max(kLeastGapBytes, highest / 8)) {
    report.notes.push_back({"breakdown_below_peak", "The breakdown is of " +
                                                        FormatBytes(breakdown->rss_bytes) + " at " +
                                                        FormatSeconds(breakdown->seconds) +
                                                        ", and leaves out what took the RSS to " +
                                                        FormatBytes(highest) + "."});
  }
  const bool has_worker = report.kinship.worker_pid != 0;
  if (!has_worker && process.may_have_spares == 0) return;
  for (Note& note : report.notes) {
    if (note.key != "no_interpreter" && note.key != "no_runtime") continue;
    note.text = "No ops in this process.";
    if (has_worker) continue;
    note.text +=
        " One that it started changed its user or root, and has a capture of its own if it "
        "used TFLite. Give the folder to 'tfmon report' to see them all.";
  }
  if (!has_worker) return;
  report.notes.push_back({"has_workers", "A process that this one started, pid " +
                                             std::to_string(report.kinship.worker_pid) +
                                             ", used TFLite and has a capture of its own. Give the "
                                             "folder to 'tfmon report' to see them all."});
}

}  // namespace

void ReadProcessFacts(Snapshot& snapshot, Report& report) {
  ReadEnd(snapshot.header, report);
  ReadMarks(snapshot.header, report);
  ReadOutside(snapshot, report.outside);
  ReadKinship(snapshot.header, report.kinship);
  AddProcessNotes(snapshot.header, report);
}

}  // namespace tfmon::report
