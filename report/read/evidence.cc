// Copies trends, resizes, weights, how models were loaded and the allocator's retention into the
// report.
#include "report/read/evidence.h"

#include <algorithm>

#include "buffer/ledger/ledger.h"

namespace tfmon::report {
namespace {

void ReadTrends(const Snapshot& snapshot, Report& report) {
  for (size_t id = 0; id < snapshot.trends.size(); ++id) {
    const Account& account = snapshot.accounts[id];
    const auto& [per_invoke, per_interpreter] = snapshot.trends[id];
    if (per_invoke.rises <= 1 && per_interpreter.rises <= 1) continue;
    report.trends.push_back({.owner = account.owner,
                             .model = account.model == kNoModel ? -1 : account.model,
                             .kind = account.kind,
                             .allocates_in_invokes = account.counters.steady_allocations != 0,
                             .per_invoke = per_invoke,
                             .per_interpreter = per_interpreter});
  }
}

void ReadAllocatingInvokes(const Snapshot& snapshot, Report& report) {
  for (const Account& account : snapshot.accounts) {
    const auto allocator = AllocatorOf(account.kind);
    if (!allocator || allocator == Allocator::kArena) continue;
    int64_t& invokes = report.owners[account.owner].allocating_invokes;
    invokes = std::max(invokes, static_cast<int64_t>(account.steady_cycles));
  }
}

void ReadResizes(const Snapshot& snapshot, Report& report) {
  for (const Subgraph& record : snapshot.Items<Table::kSubgraphs>()) {
    if (record.owner >= report.owners.size()) continue;
    Resizes resizes{.owner = record.owner,
                    .grew_after_invokes = static_cast<int64_t>(record.grew_after_invokes)};
    for (const HighWater& kept : record.high_water) {
      if (kept.arena_bytes + kept.workspace_bytes > 0) resizes.kept.push_back(kept);
    }
    report.resizes.push_back(std::move(resizes));
  }
}

void ReadModel(const Model& record, ModelInfo& model) {
  model.bytes = record.bytes.Get().value_or(0);
  model.resized_invokes = record.resized_invokes.Get().value_or(0);
  model.resize_allocations = record.resize_allocations.Get().value_or(0);
  model.resize_bytes = record.resize_bytes.Get().value_or(0);
  model.weights_owner = record.weights_owner;
  model.weight_copies = record.duplicate_copies;
  model.duplicate_weight_bytes = record.duplicate_weight_bytes;
  model.repeated_weight_bytes = record.repeated_weight_bytes;
}

ModelSetup SetupOf(const Snapshot& snapshot, uint32_t model, bool has_path) {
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
  // An entry loses its path when a model from another file takes it over.
  if (!has_path) return setup;
  setup.file = static_cast<int>(fact(FactKey::kModelFile, INT32_MAX));
  setup.mapped_bytes = fact(FactKey::kModelMappedBytes, kMostBytes);
  setup.resident_bytes = fact(FactKey::kModelResidentBytes, kMostBytes);
  return setup;
}

}  // namespace

void ReadEvidence(Snapshot& snapshot, Report& report) {
  ReadTrends(snapshot, report);
  ReadAllocatingInvokes(snapshot, report);
  ReadResizes(snapshot, report);
  for (uint32_t index = 0; index < report.models.size(); ++index) {
    ModelInfo& model = report.models[index];
    ReadModel(snapshot.models[index], model);
    model.setup = SetupOf(snapshot, index, !model.path.empty());
  }
  if (const auto has_python = snapshot.FactOf(FactKey::kHasPython))
    report.has_python = *has_python != 0;
  report.cache_folder = snapshot.Copy(snapshot.FactOf(FactKey::kCacheFolder).value_or(0));
  const Breakdown& worst = snapshot.header.most_retained.Get();
  report.retention = {.freed_bytes = worst[Part::kAllocatorFree].resident,
                      .live_bytes = worst.live_bytes,
                      .rss_bytes = worst.rss_bytes};
  for (const Part part : {Part::kDelegateSetup, Part::kDelegateWorkspace, Part::kArenas,
                          Part::kDynamicTensors, Part::kKernelState}) {
    report.retention.interpreters_bytes += worst[part].reserved;
  }
}

}  // namespace tfmon::report
