// Reads how the process ended, its highest RSS, what it uses beyond the RSS, and its relatives.
#include <algorithm>

#include "report/read/parts.h"

namespace tfmon::report {
namespace {

void ReadEnd(const Process& process, Facts& facts) {
  End& end = facts.end;
  if (facts.ended == Ending::kExit) {
    const auto stored = static_cast<uint64_t>(process.exit.Get().value_or(0));
    end.exit =
        stored <= static_cast<uint64_t>(Exit::kExec) ? static_cast<Exit>(stored) : Exit::kImmediate;
    end.is_out_of_memory = false;
  }
  facts.checkpoint_unix_nanoseconds = process.checkpoint_unix_nanoseconds.Get();
  // What the threads were doing then says nothing of what they did last.
  if (facts.checkpoint_unix_nanoseconds) facts.in_flight.clear();
  end.status = process.exit_status.Get();
  end.signal = process.exit_signal.Get();
  if (const auto stored = process.was_out_of_memory.Get()) end.is_out_of_memory = *stored != 0;
}

void ReadHighestRss(const Process& process, Facts& facts) {
  HighestRss& highest = facts.highest;
  highest.seen_rss_bytes = process.highest_seen_rss_bytes.Get();
  highest.seen_anonymous_bytes = process.highest_seen_anonymous_bytes.Get();
  highest.is_rss_exact = process.highest_rss_bytes.Get().has_value();
  highest.rss_bytes = std::max(process.highest_rss_bytes.Get(), highest.seen_rss_bytes);
  // The kernel's mark is brought up to date only now and then, so smaps can show a little more.
  for (const auto* breakdown : {&facts.breakdown, &facts.latest_breakdown}) {
    if (!*breakdown) continue;
    highest.rss_bytes =
        std::max<std::optional<int64_t>>(highest.rss_bytes, (*breakdown)->rss_bytes);
    highest.seen_anonymous_bytes =
        std::max(highest.seen_anonymous_bytes, (*breakdown)->anonymous_bytes);
  }
  if (!facts.memory_usage) return;
  MemoryUsage& usage = *facts.memory_usage;
  const int64_t bytes = std::max(highest.rss_bytes.value_or(0), usage.mem_footprint_kb * 1024);
  highest.rss_bytes = bytes;
  usage.mem_footprint_kb = bytes / 1024;
  if (usage.private_footprint_bytes != MemoryUsage::kNotKnown)
    usage.private_footprint_bytes = std::max(usage.private_footprint_bytes, bytes);
}

void ReadBeyondRss(Snapshot& snapshot, BeyondRss& beyond_rss) {
  const Process& process = snapshot.header;
  beyond_rss.highest_shared_file_bytes = process.highest_shared_file_bytes.Get();
  beyond_rss.shared_file_bytes = process.shared_file_bytes.Get();
  const std::optional<int64_t> bytes = process.cgroup_bytes.Get();
  if (!bytes) return;
  const std::optional<int64_t> limit = process.cgroup_limit_bytes.Get();
  beyond_rss.cgroup = {snapshot.Copy(process.cgroup_folder.Get().value_or(0)),
                       *bytes,
                       process.cgroup_cache_bytes.Get().value_or(0),
                       process.first_cgroup_cache_bytes.Get().value_or(0),
                       process.cgroup_shared_memory_bytes.Get(),
                       limit > 0 ? limit : std::nullopt};
}

void ReadAncestry(const Header& header, Ancestry& ancestry) {
  if (const auto root = header.root_pid.Get())
    ancestry.run = {*root, header.run_id.Get().value_or(0)};
  ancestry.parent_pid = static_cast<int>(header.parent_pid.Get().value_or(0));
  ancestry.worker_pid = static_cast<int>(header.worker_pid.Get().value_or(0));
  ancestry.may_have_spares = header.may_have_spares != 0;
  if (const auto ticks = header.fork_ticks.Get())
    ancestry.born_seconds = TimeScale(header).Seconds(*ticks);
  ancestry.inherited_bytes = header.inherited_bytes.Get().value_or(0);
  ancestry.unshared_bytes = header.unshared_bytes.Get();
}

}  // namespace

void ReadProcessFacts(Snapshot& snapshot, Facts& facts) {
  ReadEnd(snapshot.header, facts);
  ReadHighestRss(snapshot.header, facts);
  ReadBeyondRss(snapshot, facts.beyond_rss);
  ReadAncestry(snapshot.header, facts.ancestry);
}

}  // namespace tfmon::report
