// Questions about a report's owners that several views ask.
#pragma once

#include <algorithm>
#include <vector>

#include "report/model/report.h"

namespace tfmon::report {

// Heap, tensors and arenas together.
int64_t HeldAtPeak(const Owner& owner);
int64_t HeldNow(const Owner& owner);
// The heap's peak plus that of the largest tensor and arena: what ranks owners by default.
int64_t PeakOf(const Owner& owner);

// The items with a positive score, highest first.
template <class Item, class Score>
std::vector<const Item*> Ranked(const std::vector<Item>& items, Score score) {
  std::vector<const Item*> ranked;
  for (const Item& item : items) {
    if (score(item) > 0) ranked.push_back(&item);
  }
  std::stable_sort(ranked.begin(), ranked.end(),
                   [&](const Item* a, const Item* b) { return score(*a) > score(*b); });
  return ranked;
}

// Why some invokes may have gone unseen; empty if none did.
std::string WhyOpsAreUnseen(const Report& report);

// The threads inside an op or a scope, or waiting for a large request.
std::vector<InFlight> BusyThreads(const Report& report);

}  // namespace tfmon::report
