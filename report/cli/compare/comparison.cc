// Compares the totals, the parts of the RSS, the owners and the layers of two runs.
#include "report/cli/compare/comparison.h"

#include <tuple>
#include <utility>

#include "report/cli/compare/pairs.h"
#include "report/model/names.h"
#include "report/render/tables/owners.h"

namespace tfmon::cli {
namespace {

using report::Needs;
using report::Report;

void SortByChange(std::vector<Difference>& rows, bool by_allocations = false) {
  const auto weight = [&](const Difference& row) {
    return std::tuple(by_allocations ? 0 : row.bytes.Size(), row.allocations.Size());
  };
  std::stable_sort(rows.begin(), rows.end(),
                   [&](const Difference& a, const Difference& b) { return weight(a) > weight(b); });
}

std::vector<Difference> CompareTotals(const Report& before, const Report& after) {
  const auto with_heap = [&](const auto& figure) {
    return Change{before.IfHeapSeen(figure(before)), after.IfHeapSeen(figure(after))};
  };
  const auto peak_of = [&](Allocator allocator) {
    return Change{before.IfKnown(allocator, &report::Figures::peak_bytes),
                  after.IfKnown(allocator, &report::Figures::peak_bytes)};
  };
  const Needs old = before.run_needs.value_or(before.needs);
  const Needs now = after.run_needs.value_or(after.needs);
  return {{"footprint", "Footprint", {old.footprint_bytes, now.footprint_bytes}},
          {"working_set", "Working set", {old.working_set_bytes, now.working_set_bytes}},
          {"peak", "Peak", with_heap([](const Report& run) { return run.total.peak_bytes; })},
          {"heap_peak", "Heap's peak", peak_of(Allocator::kHeap)},
          {"arena_peak", "Arenas' peak", peak_of(Allocator::kArena)},
          {"dynamic_peak", "Dynamic tensors' peak", peak_of(Allocator::kDynamic)},
          {"live", "Live at the end",
           with_heap([](const Report& run) { return run.total.live_bytes; })},
          {"allocated", "Allocated in all",
           with_heap([](const Report& run) { return run.total.allocated_bytes; }),
           with_heap([](const Report& run) { return run.total.allocations; })}};
}

std::vector<Difference> CompareParts(const Report& before, const Report& after) {
  if (!before.breakdown || !after.breakdown) return {};
  std::vector<Difference> rows;
  for (size_t index = 0; index < after.breakdown->parts.size(); ++index) {
    const report::BreakdownPart& old = before.breakdown->parts.at(index);
    const report::BreakdownPart& now = after.breakdown->parts[index];
    rows.push_back({now.key,
                    now.title + (now.is_inferred ? " ~" : ""),
                    {old.resident_bytes, now.resident_bytes}});
  }
  SortByChange(rows);
  rows.insert(rows.begin(),
              {"rss", "RSS", {before.breakdown->rss_bytes, after.breakdown->rss_bytes}});
  return rows;
}

std::vector<Difference> CompareOwners(const Report& before, const Report& after,
                                      const report::Query& query) {
  const bool by_allocations = query.sort == "allocations";
  const auto size_of = [key = by_allocations ? "peak" : query.sort](const Report& run,
                                                                    const report::Owner& owner) {
    return run.IfHeapSeen(OwnerRow(run, owner)[key].number);
  };
  const Report& with_more_models = before.models.size() > after.models.size() ? before : after;
  std::vector<Difference> rows;
  for (const OwnerPair& pair : PairOwners(before, after, query)) {
    const report::Owner& owner = pair.owner();
    Difference row{LabelOf(owner),
                   DisplayName(with_more_models, owner),
                   {size_of(before, pair.before), size_of(after, pair.after)},
                   {before.IfHeapSeen(pair.before.heap.allocations),
                    after.IfHeapSeen(pair.after.heap.allocations)},
                   owner};
    if (pair.is_in_before != pair.is_in_after) row.only_in = pair.is_in_after ? "after" : "before";
    const bool has_changed = row.bytes.Size() != 0 || row.allocations.Size() != 0;
    if (has_changed && row.bytes.Size() >= query.min_bytes) rows.push_back(std::move(row));
  }
  SortByChange(rows, by_allocations);
  return rows;
}

std::vector<Difference> CompareLayers(const Report& before, const Report& after,
                                      const report::Query& query) {
  // Layers can be compared only if both captures have them.
  if (before.layers.empty() || after.layers.empty()) return {};
  const auto size_of = [](const std::optional<report::LayerInfo>& layer) {
    return layer ? layer->TotalBytes() : 0;
  };
  const Report& with_more_models = before.models.size() > after.models.size() ? before : after;
  std::vector<Difference> rows;
  for (const LayerPair& pair : PairLayers(before, after, query)) {
    const report::LayerInfo& layer = pair.layer();
    Difference row{.key = layer.Label(),
                   .title = DisplayName(with_more_models, layer),
                   .bytes = {size_of(pair.before), size_of(pair.after)},
                   .owner = report::Owner{.kind = OwnerKind::kOp,
                                          .name = layer.name,
                                          .model = layer.model,
                                          .subgraph = layer.subgraph,
                                          .node = layer.node},
                   .layers = pair};
    if (!pair.before || !pair.after) row.only_in = pair.after ? "after" : "before";
    if (pair.before && pair.before->node != layer.node)
      row.title += " (was " + std::to_string(pair.before->node) + ")";
    if (row.bytes.Size() != 0 && row.bytes.Size() >= query.min_bytes)
      rows.push_back(std::move(row));
  }
  SortByChange(rows);
  return rows;
}

std::vector<std::string> CaveatsOf(const Report& before, const Report& after) {
  std::vector<std::string> caveats;
  for (const Report* run : {&before, &after}) {
    const std::string side = run == &before ? "Before: " : "After: ";
    if (run->ended == report::Ending::kKilled)
      caveats.push_back(side + "the run did not end cleanly.");
    if (run->ended == report::Ending::kRunning) caveats.push_back(side + "the run is still going.");
    for (const report::Note& note : run->notes) caveats.push_back(side + note.text);
  }
  if (before.cycles.invokes != after.cycles.invokes) {
    caveats.emplace_back("The runs differ in their number of invokes, and so do counts and sums.");
  }
  if (!before.sees_malloc || !after.sees_malloc) {
    caveats.emplace_back("Ops cannot be compared, because a heap is unknown.");
  }
  return caveats;
}

}  // namespace

Comparison Compare(Report before, Report after, const report::Query& query) {
  Comparison comparison{.totals = CompareTotals(before, after),
                        .parts = CompareParts(before, after),
                        .owners = CompareOwners(before, after, query),
                        .layers = CompareLayers(before, after, query),
                        .caveats = CaveatsOf(before, after)};
  comparison.before = std::move(before);
  comparison.after = std::move(after);
  return comparison;
}

}  // namespace tfmon::cli
