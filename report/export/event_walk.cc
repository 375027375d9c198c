// Walks a capture's events for the exports that have a timeline.
#include "report/export/event_walk.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ostream>

#include "report/export/wording.h"
#include "report/model/names.h"

namespace tfmon::report {
namespace {

constexpr uint64_t kEventsPerProgressCall = 8192;
constexpr double kMaxNanoseconds = 4e18;

std::optional<int64_t> FirstEventTime(const Timeline& timeline) {
  for (uint64_t index = 0; index < timeline.Size(); ++index) {
    if (const auto event = timeline.At(index)) return event->nanoseconds;
  }
  return std::nullopt;
}

// Most calls of a brief op have no span, and an old span is overwritten. A thread's slot always
// says where it was at the end.
class UnfinishedSpans {
 public:
  explicit UnfinishedSpans(const Report& report) : report_(report) {
    if (report.ended == Ending::kRunning || report.events.capacity == 0) return;
    for (const InFlight& thread : report.in_flight) threads_[thread.thread].owner = thread.owner;
  }

  void Follow(const TimelineEvent& event) {
    if (threads_.empty()) return;
    latest_ = std::max(latest_, event.nanoseconds + event.duration_nanoseconds.value_or(0));
    const auto thread = threads_.find(event.thread);
    if (IsSpan(event.type) && !event.duration_nanoseconds && thread != threads_.end())
      thread->second.open.push_back(event.owner);
  }

  // Outermost first, and after all other events.
  std::vector<TimelineEvent> Missing(int64_t end) const {
    std::vector<TimelineEvent> spans;
    for (const auto& [id, thread] : threads_) {
      const auto is_open = [&open = thread.open](size_t owner) {
        return std::find(open.begin(), open.end(), owner) != open.end();
      };
      if (is_open(thread.owner)) continue;
      int64_t now = std::max(end, latest_);
      for (const size_t owner : OwnersAround(thread.owner)) {
        if (is_open(owner)) continue;
        spans.push_back({.type = TypeOf(report_.owners[owner]),
                         .nanoseconds = ++now,
                         .thread = id,
                         .owner = owner});
      }
    }
    return spans;
  }

 private:
  struct Thread {
    size_t owner = 0;
    std::vector<size_t> open;
  };

  static EventType TypeOf(const Owner& owner) {
    if (owner.IsOp()) return SpanOf(owner.phase);
    return owner.kind == OwnerKind::kSubgraph ? EventType::kSubgraph : EventType::kScope;
  }

  // An op that is being invoked is inside its subgraph.
  std::vector<size_t> OwnersAround(size_t index) const {
    const Owner& owner = report_.owners[index];
    if (owner.kind == OwnerKind::kApplication || owner.kind == OwnerKind::kRuntime) return {};
    if (!owner.IsOp() || owner.phase != Phase::kInvoke) return {index};
    for (size_t outer = 0; outer < report_.owners.size(); ++outer) {
      const Owner& subgraph = report_.owners[outer];
      if (subgraph.kind == OwnerKind::kSubgraph && subgraph.calls > 0 &&
          subgraph.model == owner.model && subgraph.subgraph == owner.subgraph) {
        return {outer, index};
      }
    }
    return {index};
  }

  const Report& report_;
  std::map<uint32_t, Thread> threads_;
  int64_t latest_ = 0;
};

}  // namespace

TimeWindow WindowOf(const OpenCapture& capture) {
  const Report& report = capture.report;
  const auto end = static_cast<int64_t>(
      report.seconds > 0 ? std::min(report.seconds * 1e9, kMaxNanoseconds) : 0);
  const std::optional<int64_t> first = FirstEventTime(*capture.timeline);
  if (!first) return {end, end};
  return {report.events.LacksOldest() ? *first : 0, std::max(end, *first)};
}

Caveats WalkEvents(const OpenCapture& capture, const std::ostream& out,
                   const ExportOptions& options,
                   const std::function<void(const TimelineEvent&)>& visit) {
  const Report& report = capture.report;
  const Timeline& timeline = *capture.timeline;
  const TimeWindow window = WindowOf(capture);
  int64_t now = window.begin;
  const auto visit_level = [&](size_t allocator, int64_t live_bytes) {
    if (report.allocators[allocator].allocations == 0) return;
    visit({.type = EventType::kLevel,
           .nanoseconds = now,
           .allocator = static_cast<Allocator>(allocator),
           .live_bytes = live_bytes});
  };

  const uint64_t size = timeline.Size();
  if (size > 0) {
    const auto starting = timeline.StartingLiveBytes();
    for (size_t index = 0; index < kAllocatorCount; ++index) visit_level(index, starting[index]);
  }
  uint64_t unreadable = 0;
  UnfinishedSpans unfinished(report);
  for (uint64_t index = 0; index < size; ++index) {
    if (index % kEventsPerProgressCall == 0) {
      if (!out) break;
      if (options.progress) options.progress(index, size);
    }
    std::optional<TimelineEvent> event = timeline.At(index);
    if (!event) {
      ++unreadable;
      continue;
    }
    // Levels are right only in the buffer's order, and viewers sort by time, so time must not go
    // back.
    if (!IsSpan(event->type)) now = event->nanoseconds = std::max(now, event->nanoseconds);
    unfinished.Follow(*event);
    visit(*event);
  }
  now = std::max(now, window.end);
  for (size_t index = 0; index < kAllocatorCount; ++index) {
    visit_level(index, report.allocators[index].live_bytes);
  }
  const std::vector<TimelineEvent> untimed = unfinished.Missing(now);
  for (const TimelineEvent& span : untimed) visit(span);
  if (options.progress) options.progress(size, size);

  Caveats caveats = FigureCaveats(report);
  Append(caveats, EventCaveats(report));
  for (const TimelineEvent& span : untimed) {
    caveats.push_back(
        fmt::format("When the last call of {} began is unknown, so it stands at the end.",
                    DisplayName(report, report.owners[span.owner])));
  }
  if (unreadable > 0) {
    caveats.push_back(fmt::format("{} events are left out: they were {}.", unreadable,
                                  report.ended == Ending::kRunning
                                      ? "overwritten while they were being read"
                                      : "damaged or only half written"));
  }
  return caveats;
}

}  // namespace tfmon::report
