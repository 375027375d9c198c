// Questions about a report's owners that several views ask.
#pragma once

#include <algorithm>
#include <deque>
#include <string>
#include <vector>

#include "report/report.h"
#include "report/text/options.h"

namespace tfmon::report {

// Heap, tensors and arenas together.
int64_t HeldAtPeak(const Owner& owner);
int64_t HeldNow(const Owner& owner);
// The heap's peak plus that of the largest tensor and arena: what ranks owners by default.
int64_t PeakOf(const Owner& owner);
// The figure that a key sorts by; 0 for a key that is not one.
int64_t ScoreOf(const Owner& owner, SortKey key);

// The label, with the model and subgraph where those are needed to tell ops apart. Not escaped.
std::string PlaceOf(const Report& report, const Owner& owner, Grouping grouping = Grouping::kNone);
// The label of a row of OpRows. Not escaped.
std::string LabelOf(const Owner& owner, Grouping grouping);
// "leak_per_invoke: 263 kB per invoke in CONV_2D_3". Not escaped.
std::string HeadlineOf(const Report& report, const Finding& finding);

// The ops that a query selects, in its order. They point into the report.
class OpRows {
 public:
  OpRows(const Report& report, const OpQuery& query);
  OpRows(const OpRows&) = delete;
  OpRows& operator=(const OpRows&) = delete;

  // A group's figures are sums, so its peaks are upper bounds. What its ops differ in is -1.
  const std::vector<const Owner*>& rows() const { return rows_; }

 private:
  void Group(Grouping grouping);

  std::deque<Owner> groups_;
  std::vector<const Owner*> rows_;
};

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

// One row for each delegate node that is known to have replaced others.
std::vector<const Owner*> DelegateNodes(const Report& report);

// The threads inside an op or a scope, or waiting for a large request.
std::vector<InFlight> BusyThreads(const Report& report);

// A call site's frames, as resolved or else as "libfoo.so+0x1a2b". Not escaped.
std::vector<std::string> FramesOf(const Report& report, const CallSite& site,
                                  const FrameResolver& resolve);

}  // namespace tfmon::report
