// A report's memory cut into its finest parts, for the formats that show trees.
#pragma once

#include <vector>

#include "report/model/report.h"

namespace tfmon::report {

// No byte is in two holders. Points into the report.
struct Holder {
  size_t owner = 0;
  Allocator allocator = Allocator::kHeap;
  const CallSite* site =
      nullptr;  // A holder with neither a site nor a tensor has the rest of its owner's bytes.
  const DynamicTensor* tensor = nullptr;
  Figures figures;  // Its peak_bytes means nothing: peaks do not add up.
  const LayerInfo* layer = nullptr;
  Detail detail = Detail::kNone;  // Of the layer.
};

// With `has_samples`, a run that asked for no stacks has its sampled ones, as estimates.
std::vector<Holder> HoldersOf(const Report& report, bool has_samples = false);
// Moves the bytes of one interpreter's layers out of their delegate's holders. A figure that is
// too small to hold them, as after the interpreter's end, stays whole, and so do counts of blocks.
void SplitOffLayers(const Report& report, std::vector<Holder>& holders);

}  // namespace tfmon::report
