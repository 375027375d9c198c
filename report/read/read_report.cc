// Turns a snapshot's records into the report's owners, figures and lists.
#include "report/read/read_report.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "buffer/ledger/ledger.h"
#include "buffer/record/event_buffer.h"
#include "report/analysis/findings/findings.h"
#include "report/analysis/leaks/leaks.h"
#include "report/analysis/remedies/remedies.h"
#include "report/model/names.h"
#include "report/read/arenas.h"
#include "report/read/courses.h"
#include "report/read/evidence.h"
#include "report/read/layers.h"
#include "report/read/notes.h"
#include "report/read/process_facts.h"
#include "report/read/python_functions.h"
#include "report/read/rss_parts.h"
#include "report/read/time_scale.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

Figures FiguresOf(const Counters& counters) {
  return {.allocations = static_cast<int64_t>(counters.allocations),
          .frees = static_cast<int64_t>(counters.frees),
          .allocated_bytes = static_cast<int64_t>(counters.allocated_bytes),
          .live_bytes = counters.live_bytes,
          .peak_bytes = counters.peak_bytes,
          .bytes_at_peak = counters.bytes_at_peak};
}

// The sum keeps the largest peak of any one part.
void Add(Figures& sum, const Figures& part) {
  const int64_t peak_bytes = std::max(sum.peak_bytes, part.peak_bytes);
  sum += part;
  sum.peak_bytes = peak_bytes;
}

void ReadOwners(Snapshot& snapshot, Report& report) {
  using Node = std::tuple<ModelId, int32_t, int32_t, BlobId>;
  std::map<Node, BlobId> replaced;
  for (const OwnerRecord& record : snapshot.owners) {
    if (record.replaced_nodes != 0)
      replaced[{record.model, record.subgraph, record.node, record.name}] = record.replaced_nodes;
  }
  report.owners.reserve(snapshot.owners.size());
  for (const OwnerRecord& record : snapshot.owners) {
    Owner& owner =
        report.owners.emplace_back(Owner{.kind = record.kind,
                                         .name = snapshot.Copy(record.name),
                                         .model = record.model == kNoModel ? -1 : record.model,
                                         .subgraph = record.subgraph,
                                         .node = record.node,
                                         .phase = record.phase,
                                         .calls = static_cast<int64_t>(record.calls),
                                         .is_builtin = record.is_builtin != 0});
    if (record.kind != OwnerKind::kDelegate) continue;
    if (const auto found = replaced.find({record.model, record.subgraph, record.node, record.name});
        found != replaced.end()) {
      owner.replaced_nodes = snapshot.CopyItems<int>(found->second);
    }
  }
}

void ReadAccount(Snapshot& snapshot, const Account& account, Report& report) {
  const Figures figures = FiguresOf(account.counters);
  Owner& owner = report.owners[account.owner];
  const auto allocator = AllocatorOf(account.kind);
  if (account.parent != 0) {
    // With no allocations, all its blocks turned out to be tensors.
    if (account.kind == AccountKind::kCallSite && account.is_sample == 0 &&
        figures.allocations != 0)
      report.call_sites.push_back(
          {account.owner, snapshot.CopyItems<uint64_t>(account.label), figures});
    return;
  }
  if (!allocator) return Add(owner.mappings, figures);
  Add(report.allocators[static_cast<size_t>(*allocator)], figures);
  Add(report.total, figures);
  if (allocator == Allocator::kArena) return Add(owner.arenas, figures);
  Add(allocator == Allocator::kHeap ? owner.heap : owner.tensors, figures);
  owner.steady_allocations += static_cast<int64_t>(account.counters.steady_allocations);
  owner.steady_bytes += static_cast<int64_t>(account.counters.steady_bytes);
  if (allocator == Allocator::kDynamic && figures.allocations != 0) {
    report.tensors.push_back({account.owner, snapshot.Copy(account.label), account.shape,
                              account.largest_block, figures});
  }
}

void ReadFigures(Snapshot& snapshot, Report& report) {
  for (size_t id = 1; id < snapshot.accounts.size(); ++id) {
    ReadAccount(snapshot, snapshot.accounts[id], report);
  }
  const Totals& totals = snapshot.header.totals;
  report.total.peak_bytes = totals.all.peak_bytes;
  for (size_t allocator = 0; allocator < kAllocatorCount; ++allocator) {
    report.allocators[allocator].peak_bytes = totals.by_allocator[allocator].peak_bytes;
  }
  report.peak_uncertainty_bytes = snapshot.header.peak_uncertainty_bytes;
  report.owner_at_peak = totals.owner_at_peak;
  report.invokes_at_peak = static_cast<int64_t>(totals.invokes_at_peak);
  std::stable_sort(report.tensors.begin(), report.tensors.end(),
                   [](const auto& a, const auto& b) { return a.largest_bytes > b.largest_bytes; });
  std::stable_sort(
      report.call_sites.begin(), report.call_sites.end(),
      [](const auto& a, const auto& b) { return a.figures.peak_bytes > b.figures.peak_bytes; });
}

void ReadThreads(const Snapshot& snapshot, Report& report) {
  for (const ThreadSlot& thread : snapshot.threads) {
    if (thread.thread == 0 || (thread.owner == kApplicationOwner && thread.requested_bytes == 0))
      continue;
    report.in_flight.push_back({static_cast<int>(thread.thread), thread.owner,
                                static_cast<int64_t>(thread.requested_bytes)});
  }
  if (const Refusal& refusal = snapshot.header.refusal; refusal.count != 0) {
    report.refused = {static_cast<int>(refusal.thread), refusal.owner, refusal.bytes,
                      static_cast<int64_t>(refusal.count)};
  }
}

void ReadModules(Snapshot& snapshot, Report& report) {
  for (const Module& module : snapshot.Items<Table::kModules>()) {
    report.modules.push_back({snapshot.Copy(module.path),
                              FormatHexBytes(snapshot.Copy(module.build_id)), module.begin,
                              module.end, module.load_bias});
  }
}

void ReadEvents(const Snapshot& snapshot, Report& report) {
  const Header& header = snapshot.header;
  const Tables& source = snapshot.source();
  const EventWindow window(source, header);
  report.events = {.capacity = source.Capacity(Table::kEvents) + source[Table::kEvents].unused_room,
                   .kept = window.Size(),
                   .lost = window.Lost(),
                   .when_full = header.when_full,
                   .min_block_bytes = header.event_min_bytes,
                   .has_gaps = header.has_timeline_rested.Get().has_value()};
  report.memory_usage = window.Usage(source.Count(Table::kUsage));
  uint64_t last_ticks = header.clock_latest[header.clock_turn & 1].ticks;
  if (const auto last = window.At(window.Size() - 1))
    last_ticks = std::max(last_ticks, last->begin_ticks);
  report.seconds = TimeScale(header).Seconds(last_ticks);
}

void CorrectUsage(Report& report) {
  if (!report.memory_usage) return;
  MemoryUsage& usage = *report.memory_usage;
  // Formats 1 and 2 hold glibc's figures whichever allocator the program had.
  if (report.host_allocator != "glibc" || !report.sees_malloc) {
    usage.total_allocated_bytes = usage.in_use_allocated_bytes = MemoryUsage::kNotKnown;
  }
}

}  // namespace

Report ReadReport(Snapshot& snapshot, bool is_running) {
  const Header& header = snapshot.header;
  const Ending unfinished = is_running ? Ending::kRunning : Ending::kKilled;
  Report report{
      .format_version = snapshot.source().format_version,
      .library_version = snapshot.Copy(snapshot.FactOf(FactKey::kLibraryVersion).value_or(0)),
      .program = snapshot.Copy(header.program),
      .label = snapshot.Copy(snapshot.FactOf(FactKey::kLabel).value_or(0)),
      .command_line = snapshot.Copy(header.command_line),
      .host_allocator = snapshot.Copy(header.host_allocator),
      .runtime_path = snapshot.Copy(header.runtime_path),
      .pid = static_cast<int>(header.pid),
      .forked_from = static_cast<int>(header.forked_from),
      .started_unix_nanoseconds = header.started_unix_nanoseconds,
      .ended = header.has_exited != 0 ? Ending::kExit : unfinished,
      .attached = header.route,
      .is_paused = header.is_paused != 0,
      .cycles = header.cycles};
  for (const Model& model : snapshot.models) {
    ModelInfo& info = report.models.emplace_back(
        ModelInfo{snapshot.Copy(model.path), model.fingerprint, model.cycles});
    info.name = info.path.empty() ? snapshot.Copy(model.name) : BaseName(info.path);
    info.parsed_bytes = model.parsed_bytes.Get().value_or(0);
    info.file_bytes = model.file_bytes.Get();
    const auto id = static_cast<uint32_t>(report.models.size() - 1);
    info.identity = snapshot.FactOf(FactKey::kModelIdentity, id);
    info.versions = snapshot.FactOf(FactKey::kModelVersions, id).value_or(1);
    if (const auto is_writable = snapshot.FactOf(FactKey::kIsModelWritable, id))
      info.is_writable = *is_writable != 0;
  }
  if (header.stack_min_bytes >= 0) report.stack_min_bytes = header.stack_min_bytes;
  ReadOwners(snapshot, report);
  ReadFigures(snapshot, report);
  ReadThreads(snapshot, report);
  ReadModules(snapshot, report);
  ReadEvents(snapshot, report);
  ReadArenas(snapshot, report);
  ReadLayers(snapshot, report);
  report.breakdown = DescribeBreakdown(header, header.near_peak.Get());
  report.latest_breakdown = DescribeBreakdown(header, header.latest.Get());
  ReadCourses(snapshot, report);
  AddNotes(snapshot, report);
  CorrectUsage(report);
  ReadProcessFacts(snapshot, report);
  ReadEvidence(snapshot, report);
  JudgeLeaks(report);
  for (Finding& finding : FindingsOf(report)) report.findings.push_back(std::move(finding));
  ReadPythonFunctions(snapshot, report);
  report.remedies = RemediesOf(report);
  return report;
}

}  // namespace tfmon::report
