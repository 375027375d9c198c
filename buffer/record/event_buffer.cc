// Writes and reads the rings of events and usage readings, without a lock.
#include "buffer/record/event_buffer.h"

#include <algorithm>
#include <array>
#include <bit>

namespace tfmon {
namespace {

// In place of a sequence, while one thread owns the entry.
constexpr uint64_t kClaimed = ~uint64_t{0};

// Entries are copied word by word, since a reader may look while a writer works. Word 0 commits.
template <class Entry>
using Words = std::array<uint64_t, sizeof(Entry) / 8>;
using AnyWord [[gnu::may_alias]] = uint64_t;

template <class Entry>
void WriteEntry(Entry& place, const Entry& entry, uint64_t commit) {
  const auto words = std::bit_cast<Words<Entry>>(entry);
  auto* target = reinterpret_cast<AnyWord*>(&place);
  for (size_t word = 1; word < words.size(); ++word) {
    __atomic_store_n(&target[word], words[word], __ATOMIC_RELEASE);
  }
  __atomic_store_n(&target[0], commit, __ATOMIC_RELEASE);
}

template <class Entry>
std::optional<Entry> ReadEntry(const Chunks& ring, uint64_t index, uint64_t commit) {
  Words<Entry> words{};
  const auto* source = reinterpret_cast<const AnyWord*>(ring.PlaceOf(index));
  for (size_t word = 0; word < std::min<size_t>(words.size(), ring.item_bytes / 8); ++word) {
    words[word] = __atomic_load_n(&source[word], __ATOMIC_ACQUIRE);
  }
  if (words[0] != commit || __atomic_load_n(&source[0], __ATOMIC_ACQUIRE) != commit) {
    return std::nullopt;
  }
  return std::bit_cast<Entry>(words);
}

bool Claim(Event& place, uint64_t expected) {
  return __atomic_compare_exchange_n(&place.sequence, &expected, kClaimed, false, __ATOMIC_ACQUIRE,
                                     __ATOMIC_RELAXED);
}

// Not std::has_single_bit, which is a library call where the target lacks a popcount.
uint64_t Wrap(uint64_t number, uint64_t capacity) {
  return (capacity & (capacity - 1)) == 0 ? number & (capacity - 1) : number % capacity;
}

}  // namespace

EventWindow::EventWindow(const Tables& tables, const Process& process)
    : tables_(tables), capacity_(tables.Capacity(Table::kEvents)) {
  const uint64_t count = tables.Count(Table::kEvents);
  const uint64_t kept = std::min(count, capacity_);
  end_ = process.when_full == WhenFull::kOverwrite ? count : kept;
  first_ = end_ - kept;
  lost_ = count - kept + Load(process.events_dropped);
}

std::optional<Event> EventWindow::At(uint64_t index) const {
  if (index >= Size()) return std::nullopt;
  const uint64_t number = first_ + index;
  return ReadEntry<Event>(tables_[Table::kEvents], Wrap(number, capacity_), number + 1);
}

std::optional<MemoryUsage> EventWindow::Usage(uint64_t sample_number) const {
  const uint64_t capacity = tables_.Capacity(Table::kUsage);
  if (sample_number == 0 || capacity == 0) return std::nullopt;
  const auto sample = ReadEntry<UsageSample>(tables_[Table::kUsage],
                                             Wrap(sample_number - 1, capacity), sample_number);
  if (!sample) return std::nullopt;
  return MemoryUsage{sample->mem_footprint_kb, sample->total_allocated_bytes,
                     sample->in_use_allocated_bytes, sample->private_footprint_bytes};
}

bool EventBuffer::Open(Storage& storage, const Clock& clock, uint64_t capacity,
                       WhenFull when_full) {
  if (capacity == 0 || !storage.OpenTable(Table::kEvents, capacity)) return false;
  storage_ = &storage;
  clock_ = &clock;
  storage.header->when_full = when_full_ = when_full;
  SetEnabled(true);
  return true;
}

bool EventBuffer::HasFilled() const {
  return storage_ != nullptr &&
         storage_->Count(Table::kEvents) > (*storage_)[Table::kEvents].first_items;
}

Event& EventBuffer::PlaceOf(uint64_t number) const {
  if (when_full_ == WhenFull::kOverwrite) {
    number = Wrap(number, (*storage_)[Table::kEvents].first_items);
  }
  return storage_->At<Table::kEvents>(number);
}

// An event is counted only once its place is reserved, so that no reader touches a page without
// storage. An event that has no place is counted as well, as lost.
bool EventBuffer::TakeNumber(uint64_t& number) {
  uint64_t& count = storage_->EntryOf(Table::kEvents).count;
  const uint64_t first_items = (*storage_)[Table::kEvents].first_items;
  for (number = Load(count);;) {
    bool has_place = when_full_ == WhenFull::kOverwrite;
    if (number < first_items || when_full_ == WhenFull::kGrow) {
      if (Load(cannot_grow_) || !storage_->Reserve(Table::kEvents, number + 1)) {
        Store(cannot_grow_, true);
        __atomic_fetch_add(&storage_->header->events_dropped, 1, __ATOMIC_RELAXED);
        return false;
      }
      has_place = true;
    }
    if (__atomic_compare_exchange_n(&count, &number, number + 1, true, __ATOMIC_RELEASE,
                                    __ATOMIC_RELAXED))
      return has_place;
  }
}

EventBuffer::Handle EventBuffer::Write(const Event& event) {
  Header& header = *storage_->header;
  uint64_t number = 0;
  if (!TakeNumber(number)) return kNoEvent;
  // A thread that slept through a whole lap finds a newer event here, and gives way to it.
  Event& place = PlaceOf(number);
  const uint64_t previous = Load(place.sequence);
  if (previous > number || !Claim(place, previous)) {
    if (previous == kClaimed || previous <= number) {
      __atomic_fetch_add(&header.events_dropped, 1, __ATOMIC_RELAXED);
    }
    return kNoEvent;
  }
  WriteEntry(place, event, number + 1);
  return number + 1;
}

EventBuffer::Handle EventBuffer::BeginEvent(Event event) {
  if (!IsEnabled()) return kNoEvent;
  event.begin_ticks = clock_->Ticks();
  event.value = Event::kStillOpen;
  event.usage = {CarriesUsage(event.type) ? LatestUsage() : 0, 0};
  return Write(event);
}

int64_t EventBuffer::EndEvent(Handle handle, const int64_t* metadata1, const int64_t* metadata2) {
  if (!IsEnabled() || handle == kNoEvent || handle > storage_->Count(Table::kEvents)) {
    return Event::kStillOpen;
  }
  if (when_full_ != WhenFull::kOverwrite && handle > storage_->Capacity(Table::kEvents)) {
    return Event::kStillOpen;
  }
  const uint64_t now = clock_->Ticks();
  Event& place = PlaceOf(handle - 1);
  if (!Claim(place, handle)) return Event::kStillOpen;
  const int64_t elapsed = std::max<int64_t>(0, static_cast<int64_t>(now - place.begin_ticks));
  Store(place.value, elapsed, __ATOMIC_RELEASE);
  if (metadata1 != nullptr) Store(place.metadata1, *metadata1, __ATOMIC_RELEASE);
  if (metadata2 != nullptr) Store(place.metadata2, *metadata2, __ATOMIC_RELEASE);
  if (CarriesUsage(place.type)) Store(place.usage[1], LatestUsage(), __ATOMIC_RELEASE);
  Store(place.sequence, handle, __ATOMIC_RELEASE);
  return elapsed;
}

void EventBuffer::AddEvent(Event event) {
  if (!IsEnabled()) return;
  event.begin_ticks = clock_->Ticks() - (IsSpan(event.type) ? event.value : 0);
  if (CarriesUsage(event.type)) event.usage = {0, LatestUsage()};
  Write(event);
}

void EventBuffer::AddUsage(Storage& storage, const Clock& clock, const MemoryUsage& usage) {
  const uint64_t count = storage.Count(Table::kUsage);
  const uint64_t index = Wrap(count, storage.Capacity(Table::kUsage));
  if (!storage.Reserve(Table::kUsage, index + 1)) return;
  UsageSample& place = storage.At<Table::kUsage>(index);
  Store(place.number, 0);
  WriteEntry(place,
             UsageSample{0, clock.Ticks(), usage.mem_footprint_kb, usage.total_allocated_bytes,
                         usage.in_use_allocated_bytes, usage.private_footprint_bytes},
             count + 1);
  Store(storage.EntryOf(Table::kUsage).count, count + 1, __ATOMIC_RELEASE);
}

}  // namespace tfmon
