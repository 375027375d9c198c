// The timeline: TFLite's ProfileBuffer, made thread-safe and kept in the capture.
#pragma once

#include <cstdint>
#include <optional>

#include "buffer/file/storage.h"
#include "buffer/history/clock.h"
#include "buffer/os/memory_usage.h"

namespace tfmon {

// The numbers of the events that a buffer holds. It reads a writer's tables or a file's.
class EventWindow {
 public:
  EventWindow(const Tables& tables, const Process& process);

  uint64_t Size() const { return end_ - first_; }
  uint64_t Lost() const { return lost_; }
  // Oldest first. Empty past the end, and for an event that is unfinished or since overwritten.
  std::optional<Event> At(uint64_t index) const;
  std::optional<MemoryUsage> Usage(uint64_t sample_number) const;

 private:
  const Tables& tables_;
  uint64_t capacity_;
  uint64_t first_ = 0;
  uint64_t end_ = 0;
  uint64_t lost_ = 0;
};

class EventBuffer {
 public:
  using Handle = uint64_t;  // The event's sequence, which no other event ever has.
  static constexpr Handle kNoEvent = 0;

  // Leaves the buffer disabled, and returns false, if there is no memory for it.
  bool Open(Storage& storage, const Clock& clock, uint64_t capacity, WhenFull when_full);

  void SetEnabled(bool is_enabled) { Store(is_enabled_, is_enabled && storage_ != nullptr); }
  bool IsEnabled() const { return Load(is_enabled_); }
  // Whether an event has ever found the buffer at its first capacity.
  bool HasFilled() const;

  // The caller sets the type, subject, thread and metadata; these set the time and the usage.
  Handle BeginEvent(Event event);
  // Returns the elapsed ticks, or Event::kStillOpen if the event is no longer held.
  int64_t EndEvent(Handle handle, const int64_t* metadata1 = nullptr,
                   const int64_t* metadata2 = nullptr);
  // An event that has just ended: a span whose `value` is its elapsed ticks, or an instant.
  void AddEvent(Event event);

  // Spans from now on carry this reading. One caller at a time. It works while disabled, too.
  static void AddUsage(Storage& storage, const Clock& clock, const MemoryUsage& usage);

 private:
  bool TakeNumber(uint64_t& number);
  Handle Write(const Event& event);
  Event& PlaceOf(uint64_t number) const;
  uint32_t LatestUsage() const { return storage_->Count(Table::kUsage); }

  Storage* storage_ = nullptr;
  const Clock* clock_ = nullptr;
  WhenFull when_full_ = WhenFull::kOverwrite;
  bool is_enabled_ = false;
  bool cannot_grow_ = false;
};

}  // namespace tfmon
