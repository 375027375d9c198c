#include "buffer/history/growth_sampler.h"

#include <algorithm>

namespace tfmon {
namespace {

constexpr size_t kSegments = 8;
constexpr int64_t kLeastBytes = 512;
constexpr int64_t kLeastBytesInTwoRises = 256 << 10;
// Between two invokes a program reads its next input.
constexpr int64_t kLeastIdleBytes = 64 << 10;
constexpr uint32_t kSampledInFull = 32;

int64_t FloorOf(const History& history, size_t begin, size_t end) {
  int64_t floor = INT64_MAX;
  for (size_t window = begin; window < end; ++window) {
    floor = std::min(floor, history.lows[history.PlaceOf(window)]);
  }
  return floor;
}

// Whether the floors of the last segments before `end` rose, and never fell.
bool HasClimbed(const History& history, size_t end, size_t length, bool is_idle_time,
                bool is_heap) {
  const int64_t last = FloorOf(history, end - length, end);
  int64_t later = last;
  int rises = 0;
  for (size_t count = 2; count <= kSegments && count * length <= end; ++count) {
    const int64_t floor = FloorOf(history, end - count * length, end - (count - 1) * length);
    if (floor > later) return false;
    if (floor < later) ++rises;
    later = floor;
  }
  // Mappings seldom come and go, so the one just made counts already.
  if (!is_heap && history.latest_bytes > last) ++rises;
  const int64_t bytes = last - later;
  if (history.latest_bytes < last) return false;
  if (is_idle_time) return rises >= 6 && bytes >= kLeastIdleBytes;
  return (rises >= 4 && bytes >= kLeastBytes) || (rises >= 2 && bytes >= kLeastBytesInTwoRises);
}

void LookAtSites(const Tables& tables, const PendingLevels& pending, Account& parent) {
  const uint32_t look = ++parent.stay.looks;
  for (AccountId id = parent.first_site; id != 0; id = tables.account(id).next) {
    Stay& stay = tables.account(id).stay;
    stay.latest_bytes = ReadingOf(tables.account(id), pending.Of(id)).bytes;
    if (look == 1) stay.first_bytes = stay.highest_bytes = stay.latest_bytes;
    if (stay.latest_bytes > stay.highest_bytes) stay.risen_at = look;
    stay.highest_bytes = std::max(stay.highest_bytes, stay.latest_bytes);
    stay.deepest_fall = std::max(stay.deepest_fall, stay.highest_bytes - stay.latest_bytes);
  }
}

size_t SizeClassOf(uint64_t bytes) {
  return bytes < 64 ? 0 : bytes < 512 ? 1 : bytes < 4096 ? 2 : 3;
}

}  // namespace

void GrowthSampler::Consider(const Tables& tables, const PendingLevels& pending, History& history,
                             bool is_idle_time) {
  const size_t closed = history.position >> history.shift;
  const int64_t floor = FloorOf(history, closed - 1, closed);
  // Each tooth of a sawtooth climbs, and so can each idle time.
  const bool is_record = floor > history.highest_floor;
  history.highest_floor = std::max(history.highest_floor, floor);
  Account& account = tables.account(history.account);
  const bool is_heap = account.kind == AccountKind::kHeap;
  const bool is_growing =
      (is_record && HasClimbed(history, closed, 1, is_idle_time, is_heap)) ||
      ((is_record || !is_idle_time) && closed > kSegments &&
       HasClimbed(history, closed, (closed + kSegments - 1) / kSegments, is_idle_time, is_heap));
  if (!is_growing) return;
  LookAtSites(tables, pending, account);
  if (history.position < history.suspected_at + history.suspected_at / 4) return;
  history.suspected_at = history.position;
  Renew(history.account, account);
}

void GrowthSampler::Renew(AccountId id, const Account& account) {
  Store(has_any_, true);
  if (has_stopped_) return;
  Suspect& suspect = suspects_[id % suspects_.size()];
  const uint64_t allocations = account.counters.allocations;
  const uint64_t passed = suspect.account == id ? allocations - suspect.allocations : 0;
  Store(suspect.small_weight,
        static_cast<uint32_t>(std::clamp<uint64_t>(passed / kMostSmallBlocks, 1, 1 << 20)));
  suspect.allocations = allocations;
  for (uint32_t& count : suspect.blocks) Store(count, 0);
  Store(suspect.small_blocks, 0);
  Store(suspect.account, id);
}

uint32_t GrowthSampler::Sample(AccountId account, uint64_t bytes) {
  if (!Has(account)) return 0;
  Suspect& suspect = suspects_[account % suspects_.size()];
  const size_t size_class = SizeClassOf(bytes);
  const bool is_small = size_class + 1 < suspect.blocks.size();
  if (is_small) {
    if (!WantsSmallBlocks(account)) return 0;
    Store(suspect.small_blocks, Load(suspect.small_blocks) + 1);
  }
  const uint32_t count = Load(suspect.blocks[size_class]);
  if (count == UINT32_MAX) return 0;
  Store(suspect.blocks[size_class], count + 1);
  const uint32_t one_in = count / kSampledInFull + 1;
  // Scattered, since a loop's blocks come in a fixed order.
  const uint64_t mixed = (count + uint64_t{1}) * 0x9E3779B97F4A7C15;
  if (((mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9 >> 32) % one_in != 0) return 0;
  return is_small ? one_in * Load(suspect.small_weight) : one_in;
}

}  // namespace tfmon
