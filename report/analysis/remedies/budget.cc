#include "report/analysis/remedies/budget.h"

#include <algorithm>
#include <tuple>

namespace tfmon::report {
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
