// Where the process's resident memory was at one moment, as the capture stores it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "buffer/format/optional_int.h"

namespace tfmon {

enum class Part : uint8_t {
  kModelMappings,
  kDelegateSetup,
  kDelegateWorkspace,
  kArenas,
  kDynamicTensors,
  kKernelState,
  kRuntime,
  kApplicationHeap,
  kAllocatorFree,
  kAllocatorOverhead,
  kOtherAnonymous,
  kOtherFiles,
  kStacks,
  kCode,
  kTfmon,
  kUnexplained,
};
inline constexpr size_t kPartCount = 16;  // For good. A finer part is a Detail.

// What some of a part's bytes are. Add at the end.
enum class Detail : uint32_t {
  kNone,
  kPackedWeights,
  kWeightCopies,
  kWeightCache,
  kIndirection,
  kWorkspace,
  kTensorBuffers,
  kKvCache,
  kVariables,
  kModelBuffer,
  kLinkedModel,
  kSharedMemory,
};
inline constexpr size_t kDetailCount = 12;

enum class Moment : uint32_t {
  kNever,
  kInvokeEnded,
  kInterpreterEnding,
  kInterpreterStarting,
  kLargeBlock,
  kRequested,
  kExit,
  kGrowth,
  kLargeFree,
  kModelFound,
  kSnapshot,
};

struct PartBytes {
  int64_t resident;
  int64_t reserved;
};

struct DetailBytes {
  uint32_t part;
  Detail detail;  // kNone ends the list.
  PartBytes bytes;
};

struct Breakdown {
  uint64_t sequence;  // Set by KeptBreakdown.
  uint64_t ticks;
  uint64_t invokes;
  int64_t rss_bytes;  // The parts' resident bytes sum to this.
  int64_t live_bytes;
  uint32_t live_interpreters;
  Moment moment;
  std::array<PartBytes, kPartCount> parts;
  std::array<DetailBytes, 16> details;  // Each lies within its part.
  OptionalInt anonymous_bytes;
  OptionalInt pss_bytes;
  OptionalInt swapped_bytes;
  OptionalInt private_bytes;
  OptionalInt estimated_bytes;  // These were given to parts by the accounts, and not measured.

  PartBytes& operator[](Part part) { return parts[static_cast<size_t>(part)]; }
  const PartBytes& operator[](Part part) const { return parts[static_cast<size_t>(part)]; }
};

// Adds to a part, and to the detail within it if there is one.
[[gnu::noinline]] inline void AddToPart(Breakdown& breakdown, Part part, Detail detail,
                                        PartBytes bytes) {
  breakdown[part].resident += bytes.resident;
  breakdown[part].reserved += bytes.reserved;
  if (detail == Detail::kNone) return;
  for (DetailBytes& entry : breakdown.details) {
    if (entry.detail == Detail::kNone) entry = {static_cast<uint32_t>(part), detail};
    if (entry.detail != detail || entry.part != static_cast<uint32_t>(part)) continue;
    entry.bytes.resident += bytes.resident;
    entry.bytes.reserved += bytes.reserved;
    return;
  }
}

// The copy with the higher sequence is current. The other is written and then given a higher one,
// so that a kill never leaves half of a breakdown.
struct KeptBreakdown {
  std::array<Breakdown, 2> copies;

  size_t Current() const { return copies[1].sequence > copies[0].sequence ? 1 : 0; }
  const Breakdown& Get() const { return copies[Current()]; }
  void Set(Breakdown breakdown) {
    const uint64_t next = Get().sequence + 1;
    Breakdown& spare = copies[1 - Current()];
    breakdown.sequence = spare.sequence;
    spare = breakdown;
    __atomic_store_n(&spare.sequence, next, __ATOMIC_RELEASE);
  }
};

}  // namespace tfmon
