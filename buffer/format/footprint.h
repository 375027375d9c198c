// The footprint is the memory that the kernel cannot drop: see docs/footprint.md. The process's
// record has its latest and highest values, and the table of footprints has its course.
// The table `rss` has one history of the RSS, read at the same moments as kOverTime.
#pragma once

#include <cstdint>

namespace tfmon {

// The places in the table of footprints. In these histories `blocks` holds the KiB that were live
// in counted blocks, and a position in time counts from the process's birth.
enum class FootprintSeries : uint8_t {
  kOverTime,
  kOverInvokes,
  kOwnOverTime,  // Less what other processes have too. It exists once the two have differed.
};

// Where most of the latest growth was, apart from new blocks. Add at the end.
enum class GrowthPlace : uint8_t {
  kUnknown,
  kLiveBlocks,       // Their pages were touched for the first time.
  kFreeMemory,       // In the allocator's heap, where blocks have been freed.
  kUncountedBlocks,  // The same, where none have.
  kMappings,
  kStacks,
  kSharedMemory,
};
inline constexpr int kGrowthPlaceCount = 7;

// A language's runtime that keeps a heap of its own. Add at the end.
enum class ManagedHeap : uint8_t { kNone, kGo, kJava, kV8, kDotNet, kRuby };
inline constexpr int kManagedHeapCount = 6;

}  // namespace tfmon
