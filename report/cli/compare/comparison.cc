// Compares the totals, the parts of the RSS, the owners, the layers and the sites of two runs.
#include "report/cli/compare/comparison.h"

#include <array>
#include <map>
#include <tuple>
#include <utility>

#include "report/cli/compare/pairs.h"
#include "report/model/names.h"
#include "report/model/sites.h"
#include "report/render/tables/owners.h"
#include "report/symbols/symbolizer.h"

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

std::optional<int64_t> IfKnown(bool is_known, int64_t bytes) {
  return is_known ? std::optional(bytes) : std::nullopt;
}

std::vector<Difference> CompareParts(const Report& before, const Report& after) {
  if (!before.breakdown || !after.breakdown) return {};
  std::vector<Difference> rows;
  for (size_t index = 0; index < after.breakdown->parts.size(); ++index) {
    const report::BreakdownPart& old = before.breakdown->parts.at(index);
    const report::BreakdownPart& now = after.breakdown->parts[index];
    rows.push_back(
        {now.key,
         now.title + (now.is_inferred ? " ~" : ""),
         {IfKnown(old.is_known, old.resident_bytes), IfKnown(now.is_known, now.resident_bytes)}});
  }
  SortByChange(rows);
  rows.insert(rows.begin(), {"rss",
                             "RSS",
                             {IfKnown(before.breakdown->is_rss_known, before.breakdown->rss_bytes),
                              IfKnown(after.breakdown->is_rss_known, after.breakdown->rss_bytes)}});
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

struct SiteTotal {
  report::Owner owner;
  int64_t bytes = 0;
  double variance = 0;
  bool is_estimate = false;
  std::string line;
};

// One for each line of each owner.
std::vector<SiteTotal> SiteTotalsOf(const Report& run, bool is_live) {
  report::Symbolizer symbolizer(run);
  const report::FrameResolver resolve = ResolverOf(symbolizer);
  std::map<std::pair<std::string, std::string>, SiteTotal> by_line;
  for (const report::Site* site : ListedSites(run)) {
    const report::Owner& owner = run.owners[site->owner];
    // Ops have a table of their own, in which their models and nodes are matched.
    if (owner.model >= 0) continue;
    const report::SiteName name = NameSite(run, *site, resolve);
    SiteTotal& total = by_line[{owner.name, name.Text()}];
    total = {owner,
             total.bytes + (is_live ? site->figures.live_bytes : site->figures.bytes_at_peak),
             total.variance + site->variance, total.is_estimate || site->is_estimate, name.Text()};
  }
  std::vector<SiteTotal> totals;
  totals.reserve(by_line.size());
  for (auto& [key, total] : by_line) totals.push_back(std::move(total));
  return totals;
}

// An edit moves lines, and a new build moves addresses.
std::string WithoutNumber(const std::string& line) {
  const size_t offset = line.find("+0x");
  return line.substr(0, offset != std::string::npos ? offset : line.rfind(':'));
}

// Sites are the same if their lines are, or else if they are their function's only others.
std::vector<std::pair<SiteTotal, SiteTotal>> PairSites(std::vector<SiteTotal> before,
                                                       std::vector<SiteTotal> after) {
  std::vector<std::pair<SiteTotal, SiteTotal>> pairs;
  for (const bool is_exact : {true, false}) {
    std::map<std::pair<std::string, std::string>, std::array<std::vector<SiteTotal>, 2>> alike;
    for (std::vector<SiteTotal>* side : {&before, &after}) {
      for (SiteTotal& site : std::exchange(*side, {})) {
        auto& sides = alike[{site.owner.name, is_exact ? site.line : WithoutNumber(site.line)}];
        sides[side == &after ? 1 : 0].push_back(std::move(site));
      }
    }
    for (auto& [key, sides] : alike) {
      if (sides[0].size() == 1 && sides[1].size() == 1) {
        pairs.emplace_back(sides[0][0], sides[1][0]);
        continue;
      }
      before.insert(before.end(), sides[0].begin(), sides[0].end());
      after.insert(after.end(), sides[1].begin(), sides[1].end());
    }
  }
  for (const SiteTotal& site : before) pairs.emplace_back(site, SiteTotal{});
  for (const SiteTotal& site : after) pairs.emplace_back(SiteTotal{}, site);
  return pairs;
}

std::vector<Difference> CompareSites(const Report& before, const Report& after,
                                     const report::Query& query) {
  // Four standard errors, and at least what a few samples stand for.
  constexpr double kLeastSquaredErrors = 16;
  constexpr int64_t kLeastEstimatedChange = 1'000'000;
  if (before.sites.empty() || after.sites.empty() || query.HasFilter()) return {};
  const bool is_live = query.sort == "live";
  std::vector<Difference> rows;
  for (const auto& [old, now] :
       PairSites(SiteTotalsOf(before, is_live), SiteTotalsOf(after, is_live))) {
    const SiteTotal& site = now.line.empty() ? old : now;
    const bool is_estimate = old.is_estimate || now.is_estimate;
    Difference row{.key = site.line,
                   .title = site.line + (is_estimate ? " ~" : ""),
                   .bytes = {old.bytes, now.bytes},
                   .owner = site.owner};
    if (old.line.empty() || now.line.empty()) row.only_in = old.line.empty() ? "after" : "before";
    const auto change = static_cast<double>(row.bytes.Size());
    if (row.bytes.Size() >= std::max(query.min_bytes, is_estimate ? kLeastEstimatedChange : 1) &&
        change * change > kLeastSquaredErrors * (old.variance + now.variance))
      rows.push_back(std::move(row));
  }
  SortByChange(rows);
  return rows;
}

std::vector<Difference> CompareBlocks(const Report& before, const Report& after,
                                      const report::Query& query) {
  if (!before.IsSnapshot() || !after.IsSnapshot()) return {};
  const std::vector<int> models = MatchModels(before, after);
  std::map<std::tuple<int, Part, Detail, int64_t>, Difference> by_holder;
  for (const Report* run : {&before, &after}) {
    for (const HeldBlocks& held : run->held_blocks) {
      const int model = held.model == kNoModel ? -1
                        : run == &before       ? models[held.model]
                                               : held.model;
      const Difference none{
          .bytes = {0, 0}, .allocations = {0, 0}, .owner = report::Owner{.model = model}};
      Difference& row =
          by_holder.try_emplace({model, held.part, held.detail, held.block_bytes}, none)
              .first->second;
      row.key = row.title = DisplayName(*run, held);
      (run == &before ? row.bytes.before : row.bytes.after) = report::ClampedSize(held.bytes);
      (run == &before ? row.allocations.before : row.allocations.after) =
          report::ClampedSize(held.count);
    }
  }
  std::vector<Difference> rows;
  for (auto& [holder, row] : by_holder) {
    if (row.bytes.Size() >= std::max<int64_t>(query.min_bytes, 1)) rows.push_back(std::move(row));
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
    for (const report::Note& note : run->notes) {
      caveats.push_back(side + note.text);
    }
  }
  if (before.IsSnapshot() != after.IsSnapshot())
    caveats.emplace_back(
        "One side is a snapshot, whose figures are of one moment and not of a peak.");
  if (before.IsSnapshot() || after.IsSnapshot()) return caveats;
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
                        .sites = CompareSites(before, after, query),
                        .blocks = CompareBlocks(before, after, query),
                        .caveats = CaveatsOf(before, after)};
  comparison.before = std::move(before);
  comparison.after = std::move(after);
  return comparison;
}

}  // namespace tfmon::cli
