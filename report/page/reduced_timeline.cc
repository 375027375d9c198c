// Thins points and spans in two passes over the events.
#include "report/page/reduced_timeline.h"

#include <algorithm>
#include <numeric>
#include <optional>

namespace tfmon::report {
namespace {

// Up to this many points, and this many spans, nothing is thinned.
constexpr uint64_t kMostDrawnInFull = 50'000;
constexpr uint64_t kStretches = 5'000;
constexpr size_t kLanes = 12;
constexpr uint64_t kEventsPerProgress = 1 << 16;
// About 73 years. Keeps sums of a damaged capture's times from overflowing.
constexpr int64_t kLatest = int64_t{1} << 61;

int64_t Sane(int64_t nanoseconds) { return std::clamp<int64_t>(nanoseconds, 0, kLatest); }

int64_t TotalOf(const LevelPoint& point) {
  return std::accumulate(point.live_bytes.begin(), point.live_bytes.end(), int64_t{0});
}

uint64_t ItemsPerStretch(uint64_t items) {
  return items <= kMostDrawnInFull ? 1 : (items + kStretches - 1) / kStretches;
}

// Cuts the points into stretches, and keeps of each the highest and lowest total, each allocator's
// highest, and the last. A stretch ends by count, which follows the activity, and also by time,
// so that a level that lasted is never left out.
class PointThinner {
 public:
  explicit PointThinner(ReducedTimeline& out)
      : out_(out),
        most_points_(ItemsPerStretch(out.all_points)),
        most_time_((out.end - out.begin) / static_cast<int64_t>(kStretches)),
        latest_{out.begin, out.starting_bytes} {}

  void Add(uint64_t index, const TimelineEvent& event) {
    const int64_t time = std::clamp(event.nanoseconds, latest_.nanoseconds, out_.end);
    if (count_ == most_points_ || time - stretch_begin_ > most_time_) Flush();
    latest_.nanoseconds = time;
    latest_.live_bytes[static_cast<size_t>(event.allocator)] = event.live_bytes;
    latest_.event = index;
    if (count_++ == 0) {
      stretch_begin_ = time;
      kept_.fill(latest_);
    }
    for (size_t allocator = 0; allocator < kAllocatorCount; ++allocator) {
      if (latest_.live_bytes[allocator] > kept_[allocator].live_bytes[allocator]) {
        kept_[allocator] = latest_;
      }
    }
    if (TotalOf(latest_) > TotalOf(kept_[kHighest])) kept_[kHighest] = latest_;
    if (TotalOf(latest_) < TotalOf(kept_[kLowest])) kept_[kLowest] = latest_;
  }

  void Flush() {
    if (count_ == 0) return;
    count_ = 0;
    kept_[kLast] = latest_;
    std::sort(kept_.begin(), kept_.end(),
              [](const LevelPoint& a, const LevelPoint& b) { return a.event < b.event; });
    std::unique_copy(kept_.begin(), kept_.end(), std::back_inserter(out_.points),
                     [](const LevelPoint& a, const LevelPoint& b) { return a.event == b.event; });
  }

 private:
  enum : size_t { kHighest = kAllocatorCount, kLowest, kLast, kKept };

  ReducedTimeline& out_;
  const uint64_t most_points_;
  const int64_t most_time_;
  LevelPoint latest_;
  std::array<LevelPoint, kKept> kept_{};
  uint64_t count_ = 0;
  int64_t stretch_begin_ = 0;
};

// Puts each span in the first free lane, and keeps each lane's longest of every stretch of spans.
class SpanThinner {
 public:
  SpanThinner(ReducedTimeline& out, Ending ended)
      : out_(out), most_spans_(ItemsPerStretch(out.all_spans)), ended_(ended) {}

  void Add(uint64_t index, const TimelineEvent& event) {
    if (count_++ % most_spans_ == 0) Flush();
    const int64_t begin = std::clamp(event.nanoseconds, out_.begin, out_.end);
    // After a clean exit, nothing tells how long a span without an end lasted.
    const int64_t open_duration = ended_ == Ending::kExit ? 0 : out_.end - begin;
    const int64_t duration = Sane(event.duration_nanoseconds.value_or(open_duration));
    for (size_t lane = 0; lane < kLanes; ++lane) {
      if (lane_ends_[lane] > begin) continue;
      lane_ends_[lane] = begin + duration;
      auto& longest = longest_[lane];
      if (!longest || duration > longest->duration) longest = {begin, duration, index, lane};
      return;
    }
  }

  void Flush() {
    for (auto& longest : longest_) {
      if (longest) out_.spans.push_back(*longest);
      longest.reset();
    }
  }

 private:
  ReducedTimeline& out_;
  const uint64_t most_spans_;
  const Ending ended_;
  std::array<int64_t, kLanes> lane_ends_{};
  std::array<std::optional<DrawnSpan>, kLanes> longest_;
  uint64_t count_ = 0;
};

// Reads the events twice: first for their number and their times, then to thin them.
class Passes {
 public:
  Passes(const Timeline& timeline, const ProgressCallback& progress)
      : timeline_(timeline), progress_(progress), size_(timeline.Size()) {}

  template <class Visit>
  void Run(Visit visit) {
    for (uint64_t index = 0; index < size_; ++index, ++done_) {
      if (progress_ && done_ % kEventsPerProgress == 0) progress_(done_ / 2, size_);
      if (const auto event = timeline_.At(index)) visit(index, *event);
    }
  }

 private:
  const Timeline& timeline_;
  const ProgressCallback& progress_;
  const uint64_t size_;
  uint64_t done_ = 0;
};

}  // namespace

ReducedTimeline Reduce(const OpenCapture& capture, const ProgressCallback& progress) {
  const Report& report = capture.report;
  ReducedTimeline out{.begin = kLatest, .starting_bytes = capture.timeline->StartingLiveBytes()};
  Passes passes(*capture.timeline, progress);
  passes.Run([&](uint64_t, const TimelineEvent& event) {
    ++(IsSpan(event.type) ? out.all_spans : out.all_points);
    const int64_t time = Sane(event.nanoseconds);
    out.begin = std::min(out.begin, time);
    out.end = std::max(out.end, time);
  });
  out.unreadable = capture.timeline->Size() - out.all_spans - out.all_points;

  // The curves reach the run's two ends only where no event is missing.
  const int64_t birth = Sane(Rounded(report.ancestry.born_seconds * 1e9));
  out.begin = std::min({out.begin, out.end, report.events.LacksOldest() ? kLatest : birth});
  if (const double last = report.seconds * 1e9;
      !report.events.LacksNewest() && last > 0 && last < double{kLatest}) {
    out.end = std::max(out.end, static_cast<int64_t>(last));
  }

  PointThinner points(out);
  SpanThinner spans(out, report.ended);
  passes.Run([&](uint64_t index, const TimelineEvent& event) {
    IsSpan(event.type) ? spans.Add(index, event) : points.Add(index, event);
  });
  points.Flush();
  spans.Flush();
  if (progress) progress(capture.timeline->Size(), capture.timeline->Size());
  return out;
}

}  // namespace tfmon::report
