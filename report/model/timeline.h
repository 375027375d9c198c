// A capture's events, decoded one at a time so that ten million of them need no memory.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "buffer/format/layout.h"
#include "buffer/os/memory_usage.h"

namespace tfmon::report {

struct TimelineEvent {
  EventType type = EventType::kGeneral;
  // Since the start. Never negative, but threads can be a little out of order.
  int64_t nanoseconds = 0;
  uint32_t thread = 0;
  size_t owner = 0;  // In Report::owners. For a deallocation, who allocated the block.

  // Spans. One that never ended has no duration.
  std::optional<int64_t> duration_nanoseconds;
  std::string_view tag;  // Of a kGeneral event.
  std::optional<MemoryUsage> end_usage;

  // Allocations, deallocations and levels.
  Allocator allocator = Allocator::kHeap;
  int64_t live_bytes = 0;  // The allocator's, afterwards: blocks too small for an event included.
  bool ends_gap = false;   // Of a level: blocks have come and gone without events.
  uint64_t address = 0;
  int64_t bytes = 0;
  std::string_view tensor_name;
  Shape shape;
};

// Told now and then how far a pass over the events has come, and last that done == total.
using ProgressCallback = std::function<void(uint64_t done, uint64_t total)>;

class Timeline {
 public:
  virtual ~Timeline() = default;

  virtual uint64_t Size() const = 0;
  // Oldest first; a span stands where it began. Empty for an event that is torn or damaged, or
  // that a running process has overwritten since.
  virtual std::optional<TimelineEvent> At(uint64_t index) const = 0;
  // Each allocator's live bytes before its first event that the buffer still holds.
  virtual std::array<int64_t, kAllocatorCount> StartingLiveBytes() const = 0;
};

}  // namespace tfmon::report
