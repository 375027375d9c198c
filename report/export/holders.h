// A report's memory cut into its finest parts, for the formats that show trees.
#pragma once

#include <string>
#include <vector>

#include "report/report.h"

namespace tfmon::report {

// No byte is in two holders. Points into the report.
struct Holder {
  size_t owner = 0;
  Allocator allocator = Allocator::kHeap;
  const CallSite* site = nullptr;  // With neither of these two, it is the rest of the owner's.
  const DynamicTensor* tensor = nullptr;
  Figures figures;  // Without peak_bytes: peaks do not add up.
};

std::vector<Holder> HoldersOf(const Report& report);

// LabelOf, fit for one line of a terminal, with the model and the subgraph where the
// label alone would be ambiguous: "CONV_2D_3 (model 1, subgraph 2)".
std::string DistinctLabel(const Report& report, const Owner& owner);
std::vector<std::string> DistinctLabels(const Report& report);
// "model 0 (detector.tflite)", likewise.
std::string ModelLabel(const Report& report, int model);

const Figures& FiguresOf(const Owner& owner, Allocator allocator);

inline constexpr std::array kAllocators = {Allocator::kHeap, Allocator::kArena,
                                           Allocator::kDynamic};

}  // namespace tfmon::report
