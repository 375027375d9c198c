#include "report/analysis/remedies/remedies.h"

#include <algorithm>
#include <tuple>

#include "report/analysis/remedies/proposals.h"

namespace tfmon::report {
namespace {

bool CanAdviseOn(const Facts& facts) { return !facts.is_partial && facts.sees_malloc; }

std::optional<Remedy> IfWorthwhile(std::optional<Remedy> remedy) {
  if (remedy && std::max(remedy->RssBytes(), remedy->anonymous_bytes) < advice::kLeastSavedBytes)
    return {};
  return remedy;
}

}  // namespace

std::map<int64_t, int64_t> RepeatedByIdentity(const std::vector<Worker>& workers) {
  std::map<int64_t, int64_t> largest;
  std::map<int64_t, int64_t> repeated;
  for (const Worker& worker : workers) {
    if (!worker.is_concurrent) continue;
    for (const auto& [identity, packed] : worker.packed_bytes) {
      repeated[identity] += std::min(packed, largest[identity]);
      largest[identity] = std::max(packed, largest[identity]);
    }
  }
  return repeated;
}

std::optional<Remedy> WeightCacheFor(const Facts& facts) {
  if (!facts.breakdown || !CanAdviseOn(facts)) return {};
  return IfWorthwhile(advice::WeightCache({facts, *facts.breakdown}));
}

std::vector<Remedy> RemediesOf(const Facts& facts) {
  if (!facts.breakdown || !CanAdviseOn(facts)) return {};
  const advice::RunUsage run(facts, *facts.breakdown);
  std::vector<Remedy> remedies;
  for (const auto propose : advice::kProposals) {
    if (std::optional<Remedy> remedy = IfWorthwhile(propose(run)))
      remedies.push_back(std::move(*remedy));
  }
  std::stable_sort(remedies.begin(), remedies.end(), [](const Remedy& a, const Remedy& b) {
    return std::pair(a.RssBytes(), a.anonymous_bytes) > std::pair(b.RssBytes(), b.anonymous_bytes);
  });
  return remedies;
}

namespace {

// Two remedies that take from one pool may take the same bytes, so only the larger counts.
Selection Combine(const std::vector<Remedy>& remedies, uint32_t chosen) {
  Selection selection;
  Remedy together;
  for (size_t index = 0; index < remedies.size(); ++index) {
    const Remedy& remedy = remedies[index];
    if ((chosen >> index & 1) == 0 || remedy.is_bound) continue;
    selection.remedies.push_back(&remedy);
    for (size_t pool = 0; pool < kPoolCount; ++pool)
      together.rss_bytes[pool] = std::max(together.rss_bytes[pool], remedy.rss_bytes[pool]);
  }
  selection.saved_bytes = together.RssBytes();
  return selection;
}

int64_t NewModelsIn(const Selection& selection) {
  return std::count_if(selection.remedies.begin(), selection.remedies.end(),
                       [](const Remedy* one) { return one->changes_model; });
}

}  // namespace

Selection Select(const std::vector<Remedy>& remedies, int64_t wanted_bytes) {
  const auto merit_of = [&](const Selection& selection) {
    return std::tuple(std::min(selection.saved_bytes, wanted_bytes), -NewModelsIn(selection),
                      -std::ssize(selection.remedies), selection.saved_bytes);
  };
  Selection best;
  // There is one remedy of each kind at most, so about two thousand sets.
  for (uint32_t chosen = 1; chosen < 1U << remedies.size(); ++chosen) {
    Selection selection = Combine(remedies, chosen);
    if (merit_of(selection) > merit_of(best)) best = std::move(selection);
  }
  return best;
}

}  // namespace tfmon::report
