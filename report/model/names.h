// The fixed words for a report's enumerations, and the names and sums of its owners that several
// views share. Nothing here is escaped.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "report/model/report.h"

namespace tfmon::report {

std::string_view NameOf(Phase phase);
std::string_view NameOf(Allocator allocator);
std::string_view NameOf(Ending ending);
std::string_view NameOf(Route route);
std::string_view NameOf(OwnerKind kind);
std::string_view NameOf(Cycle cycle);
std::string_view NameOf(Leaks answer);
std::string_view NameOf(AxisKind axis);  // Its unit: "invoke", "load" or "second".
std::string_view NameOf(WhenFull policy);
std::string_view NameOf(ListingKind kind);
std::string_view NameOf(Detail detail);
std::string_view NameOf(Exit exit);
// For people: "persistent arena", "packed weights".
std::string_view TitleOf(ListingKind kind);
std::string_view TitleOf(Detail detail);

// "exited with 3", "was killed by SIGSEGV".
// Whether a process whose killer nobody saw ended with its cgroup nearly full.
bool WasKilledAtItsLimit(const Facts& facts);
std::string EndingOf(const Facts& facts);

// TFLite's profiler label: CONV_2D_3, CONV_2DPrepare_3, Subgraph0. A group's is what its ops share.
std::string LabelOf(const Owner& owner);
// What tells an owner from others with its label, innermost first: {"subgraph 2", "model 1"}.
std::vector<std::string> QualifiersOf(const Facts& facts, const Owner& owner);
// "CONV_2D_3 of subgraph 2 of model 1".
std::string DisplayName(const Facts& facts, const Owner& owner);
std::string DisplayName(const Facts& facts, const LayerInfo& layer);
// The place of its owner, or "the allocator".
std::string DisplayName(const Facts& facts, const HeldBlocks& held);
std::string DisplayName(const Facts& facts, const Finding& finding);
// "leak_per_invoke: 263 kB per invoke in CONV_2D_3".
std::string HeadlineOf(const Facts& facts, const Finding& finding);
// For a tensor, which may have no name.
std::string NameOrPlaceholder(const std::string& name);
std::string NameOrPlaceholder(const PlanTensor& tensor);
// "[1,32]", "[]" for a scalar, and "?" when unknown.
std::string TextOf(const Shape& shape);
// What follows the last slash.
std::string BaseName(const std::string& path);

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
std::string WhyOpsAreUnseen(const Facts& facts);

// The threads inside an op or a scope, or waiting for a large request.
std::vector<InFlight> BusyThreads(const Facts& facts);

}  // namespace tfmon::report
