// What only the capture of a snapshot holds. `tfmon inspect` writes one: see docs/inspect.md.
#pragma once

#include <cstdint>

#include "buffer/format/breakdown.h"
#include "buffer/format/records.h"

namespace tfmon {

// The blocks that one model holds for one use, or else all those of one size that have no known
// owner. It lies inside a blob, so it cannot grow.
struct HeldBlocks {
  int64_t count = 0;
  int64_t bytes = 0;
  int64_t block_bytes = 0;  // Of each, or 0 if they have an owner.
  ModelId model = kNoModel;
  Part part = Part::kApplicationHeap;
  uint8_t unused = 0;
  Detail detail = Detail::kNone;
};
static_assert(sizeof(HeldBlocks) == 32);

// In FactKey::kUnknownParts.
constexpr int64_t BitOf(Part part) { return int64_t{1} << static_cast<int>(part); }

}  // namespace tfmon
