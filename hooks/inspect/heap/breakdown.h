// Divides a target's resident memory into the parts of a breakdown.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "buffer/format/breakdown.h"
#include "buffer/format/snapshot.h"
#include "hooks/inspect/heap/heap_index.h"

namespace tfmon::inspect {

// Memory whose use is known.
struct ClaimedRange {
  Range range;
  Part part = Part::kApplicationHeap;
  Detail detail = Detail::kNone;
  ModelId model = kNoModel;
};

// All that is known of the memory's uses, beside the heap's own records.
struct Claims {
  // An earlier claim stands against a later one that overlaps it.
  bool Add(const ClaimedRange& claim);
  bool Has(uint64_t address) const;

  std::map<uint64_t, ClaimedRange> ranges;  // By their starts.
  std::set<std::string> model_files;
  std::set<std::string> weight_caches;
};

// Sets the figures of memory. Without `is_heap_whole`, anonymous memory outside the index may be an
// allocator's, and so is unexplained.
Breakdown BreakDown(const Target& target, const HeapIndex& heap, const Claims& claims,
                    bool is_heap_whole);

// Sums the claims by owner, and the heap's other blocks by size. The largest sum comes first.
std::vector<HeldBlocks> SumHeldBlocks(const Target& target, const HeapIndex& heap,
                                      const Claims& claims);

// Whether the region is the first of a program or a library.
bool BeginsObject(const Target& target, const TargetRegion& region);

}  // namespace tfmon::inspect
