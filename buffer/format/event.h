// One entry of the event buffer, as the capture stores it.
#pragma once

#include <array>
#include <cstdint>

#include "buffer/format/records.h"

namespace tfmon {

//                  subject     metadata1    metadata2    value
// kGeneral         tag's blob  the caller's the caller's elapsed ticks
// the four phases  owner         node         subgraph     elapsed ticks
// kSubgraph        owner         subgraph     0            elapsed ticks
// kScope           owner         0            0            elapsed ticks
// kAllocation      account     address      bytes        its allocator's live bytes afterwards
// kDeallocation    account     address      bytes        the same
// kLevel           0           allocator    ends a gap   that allocator's live bytes
enum class EventType : uint8_t {
  kOpInit,
  kOpPrepare,
  kOpInvoke,
  kOpFree,
  kSubgraph,
  kScope,
  kGeneral,
  kAllocation,
  kDeallocation,
  kLevel,  // Keeps any allocator's curve true while only small blocks come and go.
};

constexpr bool IsSpan(EventType type) { return type <= EventType::kGeneral; }
constexpr bool CarriesUsage(EventType type) { return IsSpan(type) && type != EventType::kOpInvoke; }
constexpr EventType SpanOf(Phase phase) { return static_cast<EventType>(phase); }

// The rank plus one (0 for unknown), then each dimension in seven-bit groups.
using PackedShape = std::array<uint8_t, 12>;
PackedShape Pack(const Shape& shape);
Shape Unpack(const PackedShape& packed);

struct Event {
  static constexpr int64_t kStillOpen = -1;

  uint64_t sequence;  // The event's number plus one, written last; all ones meanwhile.
  uint64_t begin_ticks;
  int64_t value;
  int64_t metadata1;
  int64_t metadata2;
  uint32_t subject;
  uint32_t thread;
  EventType type;
  std::array<uint8_t, 3> unused;
  union {
    PackedShape shape;              // Of a tensor's block.
    std::array<uint32_t, 2> usage;  // The UsageSample numbers at a span's two ends.
  };
};

// A MemoryUsage reading. Spans share the latest, because one costs far more than most spans.
struct UsageSample {
  uint64_t number;  // From 1, written last.
  uint64_t ticks;
  int64_t mem_footprint_kb;
  int64_t total_allocated_bytes;
  int64_t in_use_allocated_bytes;
  int64_t private_footprint_bytes;
};

enum class WhenFull : uint32_t { kOverwrite, kDrop, kGrow };

}  // namespace tfmon
