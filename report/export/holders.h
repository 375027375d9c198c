// A report's memory cut into its finest parts, for the formats that show trees.
#pragma once

#include <vector>

#include "report/report.h"

namespace tfmon::report {

// No byte is in two holders. Points into the report.
struct Holder {
  size_t owner = 0;
  Allocator allocator = Allocator::kHeap;
  const CallSite* site = nullptr;  // With neither of these two, it is the rest of the owner's.
  const DynamicTensor* tensor = nullptr;
  Figures figures;  // Its peak_bytes means nothing: peaks do not add up.
};

std::vector<Holder> HoldersOf(const Report& report);

}  // namespace tfmon::report
