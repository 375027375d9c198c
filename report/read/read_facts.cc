// Turns a snapshot's records into owners, models, figures and lists.
#include "report/read/read_facts.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "buffer/format/python_frame.h"
#include "buffer/ledger/ledger.h"
#include "buffer/record/event_buffer.h"
#include "report/model/names.h"
#include "report/read/parts.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

void ReadOwners(Snapshot& snapshot, Facts& facts) {
  using Node = std::tuple<ModelId, int32_t, int32_t, BlobId>;
  std::map<Node, BlobId> replaced;
  for (const OwnerRecord& record : snapshot.owners) {
    if (record.replaced_nodes != 0)
      replaced[{record.model, record.subgraph, record.node, record.name}] = record.replaced_nodes;
  }
  facts.owners.reserve(snapshot.owners.size());
  for (const OwnerRecord& record : snapshot.owners) {
    Owner& owner =
        facts.owners.emplace_back(Owner{.kind = record.kind,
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

void ReadAccount(Snapshot& snapshot, const Account& account, Facts& facts) {
  const Figures figures = FiguresOf(account.counters);
  Owner& owner = facts.owners[account.owner];
  const auto allocator = AllocatorOf(account.kind);
  if (account.parent != 0) return;
  if (!allocator) return AddPart(owner.mappings, figures);
  AddPart(facts.allocators[static_cast<size_t>(*allocator)], figures);
  AddPart(facts.total, figures);
  if (allocator == Allocator::kArena) return AddPart(owner.arenas, figures);
  AddPart(allocator == Allocator::kHeap ? owner.heap : owner.tensors, figures);
  owner.steady_allocations += static_cast<int64_t>(account.counters.steady_allocations);
  owner.steady_bytes += static_cast<int64_t>(account.counters.steady_bytes);
  if (allocator == Allocator::kDynamic && figures.allocations != 0) {
    facts.tensors.push_back({account.owner, snapshot.Copy(account.label), account.shape,
                             account.largest_block, figures});
  }
}

void ReadFigures(Snapshot& snapshot, Facts& facts) {
  for (size_t id = 1; id < snapshot.accounts.size(); ++id) {
    ReadAccount(snapshot, snapshot.accounts[id], facts);
  }
  const Totals& totals = snapshot.header.totals;
  facts.total.peak_bytes = totals.all.peak_bytes;
  for (size_t allocator = 0; allocator < kAllocatorCount; ++allocator) {
    facts.allocators[allocator].peak_bytes = totals.by_allocator[allocator].peak_bytes;
  }
  facts.peak_uncertainty_bytes = snapshot.header.peak_uncertainty_bytes;
  facts.owner_at_peak = totals.owner_at_peak;
  facts.invokes_at_peak = static_cast<int64_t>(totals.invokes_at_peak);
  std::stable_sort(facts.tensors.begin(), facts.tensors.end(),
                   [](const auto& a, const auto& b) { return a.largest_bytes > b.largest_bytes; });
}

void ReadThreads(const Snapshot& snapshot, Facts& facts) {
  for (const ThreadSlot& thread : snapshot.threads) {
    if (thread.thread == 0 ||
        (thread.running.owner == kApplicationOwner && thread.requested_bytes == 0))
      continue;
    facts.in_flight.push_back({static_cast<int>(thread.thread), thread.running.owner,
                               static_cast<int64_t>(thread.requested_bytes)});
  }
  if (const Refusal& refusal = snapshot.header.refusal; refusal.count != 0) {
    facts.refused = {static_cast<int>(refusal.thread), refusal.owner, refusal.bytes,
                     static_cast<int64_t>(refusal.count)};
  }
}

void ReadModules(Snapshot& snapshot, Facts& facts) {
  for (const Module& module : snapshot.Items<Table::kModules>()) {
    facts.modules.push_back({snapshot.Copy(module.path),
                             FormatHexBytes(snapshot.Copy(module.build_id)), module.begin,
                             module.end, module.load_bias});
  }
}

void ReadEvents(const Snapshot& snapshot, Facts& facts) {
  const Header& header = snapshot.header;
  const Tables& source = snapshot.source();
  const EventWindow window(source, header);
  facts.events = {.capacity = source.Capacity(Table::kEvents) + source[Table::kEvents].unused_room,
                  .kept = window.Size(),
                  .lost = window.Lost(),
                  .when_full = header.when_full,
                  .min_block_bytes = header.event_min_bytes,
                  .has_gaps = header.has_timeline_rested.Get().has_value()};
  facts.memory_usage = window.Usage(source.Count(Table::kUsage));
  uint64_t last_ticks = header.clock_latest[header.clock_turn & 1].ticks;
  if (const auto last = window.At(window.Size() - 1))
    last_ticks = std::max(last_ticks, last->begin_ticks);
  facts.seconds = TimeScale(header).Seconds(last_ticks);
}

void CorrectUsage(Facts& facts) {
  if (!facts.memory_usage) return;
  MemoryUsage& usage = *facts.memory_usage;
  // Formats 1 and 2 hold glibc's figures whichever allocator the program had.
  if (facts.host_allocator != "glibc" || !facts.sees_malloc) {
    usage.total_allocated_bytes = usage.in_use_allocated_bytes = MemoryUsage::kNotKnown;
  }
}

void ReadAllocatingInvokes(const Snapshot& snapshot, Facts& facts) {
  for (const Account& account : snapshot.accounts) {
    const auto allocator = AllocatorOf(account.kind);
    if (!allocator || allocator == Allocator::kArena) continue;
    int64_t& invokes = facts.owners[account.owner].allocating_invokes;
    invokes = std::max(invokes, static_cast<int64_t>(account.steady_cycles));
  }
}

void ReadResizes(const Snapshot& snapshot, Facts& facts) {
  for (const Subgraph& record : snapshot.Items<Table::kSubgraphs>()) {
    if (record.owner >= facts.owners.size()) continue;
    Resizes resizes{.owner = record.owner,
                    .grew_after_invokes = static_cast<int64_t>(record.grew_after_invokes)};
    for (const HighWater& kept : record.high_water) {
      if (kept.arena_bytes + kept.workspace_bytes > 0) resizes.kept.push_back(kept);
    }
    facts.resizes.push_back(std::move(resizes));
  }
}

ModelSetup SetupOf(Snapshot& snapshot, uint32_t model, bool has_path) {
  constexpr int64_t kMostBytes = int64_t{1} << 46;
  constexpr int64_t kMostThreads = 1 << 16;
  const auto fact = [&](FactKey key, int64_t most) {
    const int64_t value = snapshot.FactOf(key, model).value_or(0);
    return value >= 0 && value <= most ? value : 0;
  };
  ModelSetup setup{.api = static_cast<Api>(fact(FactKey::kApi, static_cast<int64_t>(kLastApi))),
                   .features = static_cast<int>(fact(FactKey::kRuntimeFeatures, INT32_MAX))};
  // Where the program can make a delegate of its own, that may have threads that were not seen.
  const bool is_default_one = setup.api != Api::kUnknown && setup.api != Api::kC &&
                              setup.api != Api::kCpp && setup.api != Api::kStatic &&
                              setup.api != Api::kCFromPython;
  if (const int64_t threads = fact(FactKey::kModelThreads, kMostThreads);
      threads != 0 || is_default_one)
    setup.threads = std::max<int64_t>(threads, 1);
  const auto shapes = snapshot.CopyItems<Shape>(fact(FactKey::kLargestInput, UINT32_MAX));
  if (!shapes.empty()) setup.largest_input = shapes[0];
  setup.buffer_offset = snapshot.FactOf(FactKey::kBufferOffset, model);
  // An entry loses its path when a model from another file takes it over.
  if (!has_path) return setup;
  setup.file = static_cast<int>(fact(FactKey::kModelFile, INT32_MAX));
  setup.mapped_bytes = fact(FactKey::kModelMappedBytes, kMostBytes);
  setup.resident_bytes = fact(FactKey::kModelResidentBytes, kMostBytes);
  return setup;
}

void ReadModels(Snapshot& snapshot, Facts& facts) {
  for (uint32_t id = 0; id < snapshot.models.size(); ++id) {
    const Model& record = snapshot.models[id];
    const std::string path = snapshot.Copy(record.path);
    const std::optional<int64_t> is_writable = snapshot.FactOf(FactKey::kIsModelWritable, id);
    facts.models.push_back(
        {.path = path,
         .fingerprint = record.fingerprint,
         .cycles = record.cycles,
         .weights_owner = record.weights_owner,
         .weight_copies = record.duplicate_copies,
         .duplicate_weight_bytes = record.duplicate_weight_bytes,
         .repeated_weight_bytes = record.repeated_weight_bytes,
         .bytes = record.bytes.Get().value_or(0),
         .resized_invokes = record.resized_invokes.Get().value_or(0),
         .resize_allocations = record.resize_allocations.Get().value_or(0),
         .resize_bytes = record.resize_bytes.Get().value_or(0),
         .name = path.empty() ? snapshot.Copy(record.name) : BaseName(path),
         .file_bytes = record.file_bytes.Get(),
         .parsed_bytes = record.parsed_bytes.Get().value_or(0),
         .identity = snapshot.FactOf(FactKey::kModelIdentity, id),
         .versions = snapshot.FactOf(FactKey::kModelVersions, id).value_or(1),
         .is_writable = is_writable ? std::optional(*is_writable != 0) : std::nullopt,
         .setup = SetupOf(snapshot, id, !path.empty())});
  }
}

void ReadRetention(const Snapshot& snapshot, Facts& facts) {
  const Breakdown& worst = snapshot.header.most_retained.Get();
  facts.retention = {.freed_bytes = worst[Part::kAllocatorFree].resident,
                     .live_bytes = worst.live_bytes,
                     .rss_bytes = worst.rss_bytes};
  for (const Part part : {Part::kDelegateSetup, Part::kDelegateWorkspace, Part::kArenas,
                          Part::kDynamicTensors, Part::kKernelState}) {
    facts.retention.interpreters_bytes += worst[part].reserved;
  }
}

void ReadAppliedAndTrial(const Snapshot& snapshot, Facts& facts) {
  facts.applied.keys = snapshot.FactOf(FactKey::kAppliedKeys).value_or(0) & kAllApplyKeys;
  facts.applied.backed_bytes = snapshot.FactOf(FactKey::kBackedBytes);
  for (uint32_t obstacle = 0; obstacle < kObstacleCount && facts.applied.keys != 0; ++obstacle) {
    if (const auto error = snapshot.FactOf(FactKey::kObstacle, obstacle))
      facts.applied.obstacles.emplace_back(static_cast<Obstacle>(obstacle), *error);
  }
  if (!snapshot.FactOf(FactKey::kUnreadOutputs))
    facts.trial.output_digest = snapshot.FactOf(FactKey::kOutputDigest);
  facts.trial.timed_invokes = snapshot.FactOf(FactKey::kTimedInvokes).value_or(0);
  facts.trial.timed_nanoseconds = snapshot.FactOf(FactKey::kTimedNanoseconds).value_or(0);
}

void ReadPython(Snapshot& snapshot, Facts& facts) {
  if (const auto has_python = snapshot.FactOf(FactKey::kHasPython))
    facts.has_python = *has_python != 0;
  facts.unread_python = snapshot.FactOf(FactKey::kUnreadPython);
}

void ReadLimitations(const Snapshot& snapshot, Facts& facts) {
  facts.limitations = snapshot.header.limitations;
  facts.has_found_runtime = snapshot.header.runtimes_found != 0;
  facts.was_moving = snapshot.was_moving;
  facts.sees_malloc = !facts.Has(Limitation::kMallocUnseen);
  facts.counts_are_whole =
      (facts.limitations & kUncountedBlocks) == 0 && !facts.HasUnknownLimitation();
  for (uint32_t file = 0; file < facts.write_errors.size(); ++file) {
    if (const auto error = snapshot.FactOf(FactKey::kTextError, file))
      facts.write_errors[file] = static_cast<int>(*error);
  }
}

}  // namespace

Figures FiguresOf(const Counters& counters) {
  return {.allocations = static_cast<int64_t>(counters.allocations),
          .frees = static_cast<int64_t>(counters.frees),
          .allocated_bytes = static_cast<int64_t>(counters.allocated_bytes),
          .live_bytes = counters.live_bytes,
          .peak_bytes = counters.peak_bytes,
          .bytes_at_peak = counters.bytes_at_peak};
}

void AddPart(Figures& sum, const Figures& part) {
  const int64_t peak_bytes = std::max(sum.peak_bytes, part.peak_bytes);
  sum += part;
  sum.peak_bytes = peak_bytes;
}

void ReadPythonFunction(Snapshot& snapshot, uint64_t frame, Facts& facts) {
  if (!PythonFrame::IsOne(frame)) return;
  const auto [function, is_new] = facts.python_functions.try_emplace(PythonFrame::Of(frame).names);
  if (!is_new) return;
  // A walk of a fiber's stack can end on any word, so a frame that names nothing is no damage.
  const bool has_names = !snapshot.source().Blob(function->first).empty();
  const std::string names = has_names ? snapshot.Copy(function->first) : "";
  const size_t end = names.find('\0');
  function->second = end != std::string::npos
                         ? PythonFunction{names.substr(0, end), names.substr(end + 1)}
                         : PythonFunction{"?", "?"};
}

std::unique_ptr<Facts> ReadFacts(Snapshot& snapshot, bool is_running) {
  const Header& header = snapshot.header;
  const Ending unfinished = is_running ? Ending::kRunning : Ending::kKilled;
  // NOLINTNEXTLINE(modernize-make-unique): that would build it on the stack first.
  std::unique_ptr<Facts> read(new Facts{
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
      .ended = (header.limitations & BitOf(Limitation::kSnapshot)) != 0 ? Ending::kSnapshot
               : header.has_exited != 0                                 ? Ending::kExit
                                                                        : unfinished,
      .attached = header.route,
      .is_paused = header.is_paused != 0,
      .cycles = header.cycles});
  Facts& facts = *read;
  if (header.stack_min_bytes >= 0) facts.stack_min_bytes = header.stack_min_bytes;
  facts.cache_folder = snapshot.Copy(snapshot.FactOf(FactKey::kCacheFolder).value_or(0));
  facts.quoted_command =
      snapshot.Copy(snapshot.FactOf(FactKey::kQuotedCommand).value_or(header.command_line));
  ReadLimitations(snapshot, facts);
  ReadModels(snapshot, facts);
  ReadOwners(snapshot, facts);
  ReadFigures(snapshot, facts);
  ReadThreads(snapshot, facts);
  ReadModules(snapshot, facts);
  ReadEvents(snapshot, facts);
  ReadArenas(snapshot, facts);
  ReadMicroArenas(snapshot, facts);
  ReadLayers(snapshot, facts);
  facts.breakdown = DescribeBreakdown(header, header.near_peak.Get());
  facts.latest_breakdown = DescribeBreakdown(header, header.latest.Get());
  ReadHistories(snapshot, ReadSites(snapshot, facts), facts);
  CorrectUsage(facts);
  ReadProcessFacts(snapshot, facts);
  ReadFootprint(snapshot, facts);
  ReadAllocatingInvokes(snapshot, facts);
  ReadResizes(snapshot, facts);
  ReadRetention(snapshot, facts);
  ReadPython(snapshot, facts);
  ReadAppliedAndTrial(snapshot, facts);
  if (facts.IsSnapshot()) ReadSnapshotFacts(snapshot, facts);
  // Last, since any part can come upon damage.
  facts.is_damaged = snapshot.is_damaged;
  facts.is_partial = snapshot.is_damaged || facts.Has(Limitation::kFileIncomplete);
  return read;
}

}  // namespace tfmon::report
