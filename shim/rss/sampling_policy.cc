#include "shim/rss/sampling_policy.h"

#include <algorithm>
#include <utility>

namespace tfmon {
namespace {

constexpr uint64_t kLatestInterval = 1'000'000'000;
constexpr int64_t kKibibyte = 1024;
// The first invokes of a model touch its pages, which raises the RSS with no allocation.
constexpr int kReadingsAfterChange = 2;

bool Exceeds(int64_t value, int64_t base, int percent, int64_t margin) {
  return value > base + base / 100 * percent + margin;
}

bool HasInterpreter(const Breakdown& breakdown) {
  return breakdown.live_interpreters != 0 || breakdown.moment == Moment::kInvokeEnded;
}

// At these moments the program is in the middle of growing, or about to shrink.
bool IsTransient(const Breakdown& breakdown) {
  return breakdown.moment == Moment::kGrowth || breakdown.moment == Moment::kLargeFree;
}

// An interpreter may end because the program does. If it goes on, a later moment will tell.
bool CanShowRetention(const Breakdown& breakdown) {
  return !IsTransient(breakdown) && breakdown.moment != Moment::kInterpreterEnding &&
         breakdown.moment != Moment::kModelFound;
}

// A moment with an interpreter alive beats one without, and one after an invoke beats one before.
int RankOf(const Breakdown& breakdown) {
  if (breakdown.moment == Moment::kNever) return -1;
  return HasInterpreter(breakdown) ? (breakdown.invokes != 0 ? 2 : 1) : 0;
}

int64_t EstimatedBytesOf(const Breakdown& breakdown) {
  return breakdown.estimated_bytes.Get().value_or(0);
}

int64_t InterpretersBytesOf(const Breakdown& breakdown) {
  using enum Part;
  int64_t bytes = 0;
  for (const Part part :
       {kDelegateSetup, kDelegateWorkspace, kArenas, kDynamicTensors, kKernelState})
    bytes += breakdown[part].reserved;
  return bytes;
}

// Within a rank the higher RSS wins, adjusted by a few percent for how much a moment tells. The end
// of an invoke shows an interpreter whole. So does its end, an exit or a dump, which also have time
// to measure all of it at once.
std::pair<int, int64_t> MeritOf(const Breakdown& breakdown) {
  const bool has_time =
      NeedsWholeScan(breakdown.moment) || breakdown.moment == Moment::kInterpreterEnding;
  const int percent = IsTransient(breakdown)                     ? -4
                      : breakdown.moment == Moment::kInvokeEnded ? 2
                      : has_time && HasInterpreter(breakdown)    ? 4
                                                                 : 0;
  const int64_t hundredth = breakdown.rss_bytes / 100;
  return {RankOf(breakdown), breakdown.rss_bytes + percent * hundredth -
                                 std::min(EstimatedBytesOf(breakdown), 4 * hundredth)};
}

}  // namespace

bool SamplingPolicy::HasChanged(Moment moment, const Level& level) const {
  if (NeedsWholeScan(moment)) return true;
  if (Load(has_scan_work_) && (moment == Moment::kInvokeEnded || moment == Moment::kLargeBlock))
    return true;
  if (Load(reads_next_end_) && moment == Moment::kInterpreterEnding) return true;

  const int64_t live = Load(level.live_bytes);
  const int64_t before = Load(live_at_reading_);
  if (Exceeds(Load(level.peak_bytes), Load(peak_at_reading_), 2, 32 * kKibibyte)) return true;
  if (moment == Moment::kInvokeEnded && Load(invokes_to_read_) > 0) return true;
  return moment != Moment::kLargeBlock && moment != Moment::kLargeFree &&
         Exceeds(std::max(live, before), std::min(live, before), 2, 1024 * kKibibyte);
}

void SamplingPolicy::OnReading(Moment moment, const Level& level) {
  if (Exceeds(level.peak_bytes, peak_at_reading_, 2, 32 * kKibibyte)) {
    Store(invokes_to_read_, kReadingsAfterChange);
  }
  if (moment == Moment::kInvokeEnded) Store(invokes_to_read_, std::max(0, invokes_to_read_ - 1));
  if (moment == Moment::kInterpreterEnding) Store(reads_next_end_, false);
  Store(live_at_reading_, level.live_bytes);
  Store(peak_at_reading_, level.peak_bytes);
}

void SamplingPolicy::OnScanWork(uint64_t now, int64_t nanoseconds) {
  scan_debt_ends_ = std::max(scan_debt_ends_, now) + kTimePerScanTime * nanoseconds;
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
  if (NeedsWholeScan(sketch.moment)) return true;

  const Breakdown& near_peak = header.near_peak.Get();
  // Imports alone can take a process through many records.
  const bool is_before_tflite =
      !header.worker_pid.Get() && (!is_active || (RankOf(sketch) == 0 && sketch.invokes == 0));
  const bool is_transient = IsTransient(sketch);
  const int percent = is_before_tflite ? 100 : is_transient ? 5 : 1;
  if (RankOf(sketch) > RankOf(near_peak) && !is_before_tflite) return true;
  // The same RSS would give the same estimate.
  if (sketch.rss_bytes == rss_at_latest_ && sketch.moment == Moment::kInvokeEnded &&
      near_peak.moment == Moment::kInvokeEnded && EstimatedBytesOf(near_peak) != 0)
    return false;
  if (RankOf(sketch) >= RankOf(near_peak) &&
      Exceeds(MeritOf(sketch).second, MeritOf(near_peak).second, percent, 64 * kKibibyte)) {
    return true;
  }
  if (is_transient) return false;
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

bool SamplingPolicy::WouldBeNearestPeak(const Header& header, Breakdown breakdown) {
  const Breakdown& near_peak = header.near_peak.Get();
  // An interpreter frees some things, such as its variables, before its end can be seen.
  if (breakdown.moment == Moment::kInterpreterEnding &&
      Exceeds(InterpretersBytesOf(near_peak), InterpretersBytesOf(breakdown), 1, 64 * kKibibyte)) {
    breakdown.moment = Moment::kLargeFree;
  }
  return MeritOf(breakdown) > MeritOf(near_peak);
}

bool SamplingPolicy::IsNewHigh(const Breakdown& sketch) {
  const int64_t not_live = sketch.rss_bytes - sketch.live_bytes;
  if (!Exceeds(sketch.rss_bytes, highest_scanned_rss_, 5, 0) &&
      !Exceeds(not_live, highest_scanned_not_live_, 5, sketch.rss_bytes / 100))
    return false;
  highest_scanned_rss_ = std::max(highest_scanned_rss_, sketch.rss_bytes);
  highest_scanned_not_live_ = std::max(highest_scanned_not_live_, not_live);
  return true;
}

void SamplingPolicy::Keep(Header& header, const Breakdown& breakdown, uint64_t now) {
  header.latest.Set(breakdown);
  if (WouldBeNearestPeak(header, breakdown)) {
    header.near_peak.Set(breakdown);
    Store(reads_next_end_, breakdown.moment != Moment::kInterpreterEnding);
  }
  const auto free_in = [](const Breakdown& one) { return one[Part::kAllocatorFree].resident; };
  KeptBreakdown& retained = header.most_retained;
  // An estimate takes freed blocks for retained ones if other pages were touched meanwhile. The
  // next measurement corrects that.
  if (EstimatedBytesOf(retained.Get()) > free_in(retained.Get()) / 10 &&
      EstimatedBytesOf(breakdown) == 0 && breakdown.moment != Moment::kExit &&
      (CanShowRetention(breakdown) || free_in(breakdown) < free_in(retained.Get()) / 2)) {
    retained.Set({});
  }
  // What a program frees on its way out was never kept from anyone.
  const bool is_teardown = breakdown.moment == Moment::kExit && Load(header.route) != Route::kNone;
  if (!is_teardown && CanShowRetention(breakdown) && free_in(breakdown) > free_in(retained.Get()))
    retained.Set(breakdown);
  next_latest_ = now + kLatestInterval;
}

}  // namespace tfmon
