#include "shim/rss/sampling_policy.h"

#include <algorithm>
#include <utility>

namespace tfmon {
namespace {

constexpr uint64_t kMillisecond = 1'000'000;

constexpr uint64_t kUsageInterval = 100 * kMillisecond;
constexpr uint64_t kLatestInterval = 1000 * kMillisecond;
// A sample that is only due by the clock waits this many times its own cost.
constexpr uint64_t kCostFactor = 500;
constexpr int64_t kKibibyte = 1024;
// The first invokes of a model touch its pages, which raises the RSS with no allocation.
constexpr int kLooksAfterChange = 2;

bool Exceeds(int64_t value, int64_t base, int percent, int64_t margin) {
  return value > base + base / 100 * percent + margin;
}

bool HasInterpreter(const Breakdown& breakdown) {
  return breakdown.live_interpreters != 0 || breakdown.moment == Moment::kInvokeEnded;
}

// The program is in the middle of something.
bool IsPassing(const Breakdown& breakdown) {
  return breakdown.moment == Moment::kGrowth || breakdown.moment == Moment::kLargeFree;
}

// An interpreter may end because the program does. If it goes on, a later moment will tell.
bool CanShowRetention(const Breakdown& breakdown) {
  return !IsPassing(breakdown) && breakdown.moment != Moment::kInterpreterEnding;
}

// With an interpreter alive beats without; after an invoke beats before; then the higher RSS.
int RankOf(const Breakdown& breakdown) {
  if (breakdown.moment == Moment::kNever) return -1;
  return HasInterpreter(breakdown) ? (breakdown.invokes != 0 ? 2 : 1) : 0;
}

// The end of an invoke shows an interpreter whole, so it is worth a slightly lower RSS. A passing
// moment must be clearly higher than any other.
std::pair<int, int64_t> MeritOf(const Breakdown& breakdown) {
  if (IsPassing(breakdown))
    return {RankOf(breakdown), breakdown.rss_bytes - breakdown.rss_bytes / 25};
  return {RankOf(breakdown),
          breakdown.rss_bytes +
              (breakdown.moment == Moment::kInvokeEnded ? breakdown.rss_bytes / 50 : 0)};
}

}  // namespace

bool SamplingPolicy::HasChanged(Moment moment, const Level& level) const {
  if (moment == Moment::kExit || moment == Moment::kRequested) return true;

  const int64_t live = Load(level.live_bytes);
  const int64_t before = Load(live_at_look_);
  if (Exceeds(Load(level.peak_bytes), Load(peak_at_look_), 2, 32 * kKibibyte)) return true;
  if (moment == Moment::kInvokeEnded && Load(invokes_to_look_at_) > 0) return true;
  return moment != Moment::kLargeBlock && moment != Moment::kLargeFree &&
         Exceeds(std::max(live, before), std::min(live, before), 2, 1024 * kKibibyte);
}

void SamplingPolicy::OnLook(Moment moment, const Level& level) {
  if (Exceeds(level.peak_bytes, peak_at_look_, 2, 32 * kKibibyte)) {
    Store(invokes_to_look_at_, kLooksAfterChange);
  }
  if (moment == Moment::kInvokeEnded)
    Store(invokes_to_look_at_, std::max(0, invokes_to_look_at_ - 1));
  Store(live_at_look_, level.live_bytes);
  Store(peak_at_look_, level.peak_bytes);
}

void SamplingPolicy::OnUsageRead(uint64_t start, uint64_t end) {
  next_usage_ = end + std::max(kUsageInterval, kCostFactor * (end - start));
}

// Retention that has gone away while TFLite works on, as a converter's does, is not the problem.
void SamplingPolicy::ForgetPastRetention(Header& header, const Breakdown& sketch) {
  KeptBreakdown& kept = header.most_retained;
  const int64_t not_live = sketch.rss_bytes - sketch.live_bytes;
  const bool is_at_work =
      sketch.moment == Moment::kInvokeEnded || sketch.moment == Moment::kInterpreterStarting;
  const int64_t retained = kept.Get()[Part::kAllocatorFree].resident;
  if (is_at_work && most_rss_not_live_ - not_live > std::max(retained / 2, 8192 * kKibibyte)) {
    kept.Set({});
    most_rss_not_live_ = not_live;
  }
}

bool SamplingPolicy::WouldTellMore(const Header& header, const Breakdown& sketch, bool is_active,
                                   uint64_t now) const {
  if (sketch.moment == Moment::kExit || sketch.moment == Moment::kRequested) return true;

  const Breakdown& near_peak = header.near_peak.Get();
  // Imports alone can take a process through many records.
  const bool is_before_tflite =
      !header.worker_pid.Get() && (!is_active || (RankOf(sketch) == 0 && sketch.invokes == 0));
  const bool is_passing = IsPassing(sketch);
  const int percent = is_before_tflite ? 100 : is_passing || now < next_refinement_ ? 10 : 1;
  // An interpreter that is being built is measured when it is whole.
  if (is_passing && RankOf(sketch) == 1 && sketch.rss_bytes < 2 * near_peak.rss_bytes) return false;
  if (RankOf(sketch) > RankOf(near_peak) && !is_before_tflite) return true;
  if (RankOf(sketch) >= RankOf(near_peak) &&
      Exceeds(MeritOf(sketch).second, MeritOf(near_peak).second, percent, 64 * kKibibyte)) {
    return true;
  }
  if (is_passing) return false;
  if (CanShowRetention(sketch) && Exceeds(sketch.rss_bytes - sketch.live_bytes, most_rss_not_live_,
                                          is_before_tflite ? 100 : 2, 2048 * kKibibyte)) {
    return true;
  }
  return now >= next_latest_ && sketch.rss_bytes != rss_at_latest_;
}

bool SamplingPolicy::IsWorthABreakdown(Header& header, const Breakdown& sketch, bool is_active,
                                       uint64_t now) {
  ForgetPastRetention(header, sketch);
  if (!WouldTellMore(header, sketch, is_active, now)) return false;
  if (CanShowRetention(sketch))
    most_rss_not_live_ = std::max(most_rss_not_live_, sketch.rss_bytes - sketch.live_bytes);
  rss_at_latest_ = sketch.rss_bytes;
  return true;
}

void SamplingPolicy::Keep(Header& header, const Breakdown& breakdown, uint64_t start,
                          uint64_t end) {
  header.latest.Set(breakdown);
  const Breakdown& near_peak = header.near_peak.Get();
  if (MeritOf(breakdown) > MeritOf(near_peak)) {
    header.near_peak.Set(breakdown);
  }
  // What a program frees on its way out was never kept from anyone.
  const bool is_teardown = breakdown.moment == Moment::kExit && Load(header.route) != Route::kNone;
  if (!is_teardown && CanShowRetention(breakdown) &&
      breakdown[Part::kAllocatorFree].resident >
          header.most_retained.Get()[Part::kAllocatorFree].resident) {
    header.most_retained.Set(breakdown);
  }
  next_latest_ = end + std::max(kLatestInterval, kCostFactor * (end - start));
  next_refinement_ = end + 20 * (end - start);
}

}  // namespace tfmon
