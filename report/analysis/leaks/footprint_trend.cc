#include "report/analysis/leaks/footprint_trend.h"

#include <algorithm>
#include <array>
#include <span>

#include "report/analysis/leaks/leak_findings.h"
#include "report/analysis/leaks/pace.h"
#include "report/model/names.h"
#include "report/model/sites.h"
#include "report/strings/units.h"

namespace tfmon::report::leaks {
namespace {

// Where growth outside the counted blocks lies, as far as the run shows.
struct Place {
  std::string name;
  std::string advice;
  // With a reason, growth there may have a bound, and a steady climb is no proof of a leak.
  std::string why_bounded;
  std::string command;  // See Finding.
};

Place PlaceInManagedHeap(const Facts& facts, double bytes) {
  struct Language {
    const char* name;
    const char* tool;
    double garbage_bytes;
  };
  double in_large_heaps = kGarbageInScripts;
  for (const Room& room : facts.rooms) {
    if (room.limit == MemoryLimit::kDevice)
      in_large_heaps =
          std::max(in_large_heaps, kGarbageShareOfRam * static_cast<double>(room.limit_bytes));
  }
  // By ManagedHeap, from kGo on.
  const std::array<Language, kManagedHeapCount - 1> languages = {
      {{"Go's heap", "Go's heap profile, from runtime/pprof", kGarbageInGo},
       {"Java's heap", "jcmd PID GC.class_histogram", in_large_heaps},
       {"V8's heap", "two heap snapshots, from node --heapsnapshot-signal", kGarbageInScripts},
       {".NET's heap", "dotnet-gcdump", in_large_heaps},
       {"Ruby's heap", "ObjectSpace.count_objects", kGarbageInScripts}}};
  const Language& language = languages[static_cast<size_t>(facts.footprint.managed_heap) - 1];
  return {language.name, std::string("Find the objects that are kept with ") + language.tool + '.',
          bytes < language.garbage_bytes
              ? "the collector may let about " + FormatBytes(Rounded(language.garbage_bytes)) +
                    " of garbage wait"
              : ""};
}

Place PlaceOf(const Facts& facts, const Trend& trend, double bytes) {
  const Footprint& footprint = facts.footprint;
  if (static_cast<double>(footprint.tmpfs_bytes) >= bytes / 2) {
    return {"files in a tmpfs, which are RAM",
            "Delete the files once they are used, or write them to a disk."};
  }
  if (!facts.sees_malloc) {
    return {"memory whose allocator tfmon cannot see",
            "Use the heap profiler of the program's own language or allocator."};
  }
  const GrowthPlace place = footprint.growth_place;
  if (place == GrowthPlace::kLiveBlocks)
    return {"live blocks", "", "pages that were allocated earlier were touched for the first time"};
  if (place == GrowthPlace::kSharedMemory)
    return {"shared memory", "Reuse its pages, or unmap and unlink each segment once it is used."};
  if (place == GrowthPlace::kStacks) return {"threads' stacks", "", "a stack has a fixed size"};
  if (place == GrowthPlace::kUncountedBlocks) {
    return {"the allocator's heap, in blocks whose calls bypass the preload",
            "Look for calls through a handle of libc, such as ctypes.CDLL(\"libc.so.6\").malloc."};
  }
  if (place == GrowthPlace::kFreeMemory) {
    const bool is_beyond_use =
        trend.shape == Shape::kSteady &&
        bytes > kMostFragmentation * static_cast<double>(facts.total.peak_bytes);
    return {"the allocator's heap, between the counted blocks",
            "Freed memory may be fragmented: try MALLOC_ARENA_MAX=1, or another allocator. If that "
            "does not help, look for calls that bypass the preload, as through a handle of libc.",
            is_beyond_use ? "" : "free memory lies between blocks, and is in time used again"};
  }
  if (footprint.managed_heap != ManagedHeap::kNone) return PlaceInManagedHeap(facts, bytes);
  const char* why_bounded = place == GrowthPlace::kUnknown ? "it was not seen where" : "";
  if (facts.IsPython()) {
    return {"Python's small objects, or a mapping that is filling",
            "Run with PYTHONMALLOC=malloc, which makes each object a block with a line of its own.",
            why_bounded, CommandForSmallObjects(facts)};
  }
  return {"memory that was mapped earlier, or by a call that bypasses the preload",
          "Look for a pool or an allocator of the program's own.", why_bounded};
}

// The bytes that the accounts explain of the footprint's growth over a trend. Their own series are
// exact, so those decide whether it is a leak.
double ExplainedBytesOf(const Facts& facts, const RunTrends& trends, const TimeSeries& series,
                        const Trend& trend) {
  double heap = 0;
  double padded = 0;
  double mapped = 0;
  for (const auto* list : {&trends.found, &trends.doubts}) {
    for (const AccountTrend& one : *list) {
      if (one.account == nullptr) continue;
      if (one.account->kind == AccountKind::kHeap) {
        heap += one.trend.bytes;
        padded += one.trend.bytes * PaddedShareOf(facts, one.trend);
      } else if (list == &trends.found && one.account->kind != AccountKind::kFileMapping) {
        mapped += one.trend.bytes_in_all;
      }
    }
  }
  // A buffer that is allocated at once explains no climb.
  TimeSeries live = series;
  for (Window& window : live.windows) window = {window.blocks, window.blocks};
  if (trend.outcome == Trend::Outcome::kLeak) live.windows = WithoutJumps(live.windows, true);
  const double counted = std::max(live.At(trend.to).low - live.At(trend.from).low, 0.0);
  return counted * (heap > 0 ? padded / heap : 1) + mapped;
}

// What the program takes and gives back in its steady work. An allocator keeps as much as the
// largest request has needed, so the footprint rises by that in rare steps, which are no climb.
double TransientBytesOf(const Facts& facts, const TimeSeries& series) {
  if (facts.invokes_at_peak < 2) return 0;
  const auto later = std::span(series.windows).subspan(series.windows.size() * 2 / 3);
  return static_cast<double>(facts.total.peak_bytes) -
         std::ranges::min(later, {}, &Window::blocks).blocks;
}

// The test takes pages for blocks.
Trend TrendOfFootprint(TimeSeries series, const TrendLimits& limits) {
  for (Window& window : series.windows) window.blocks = window.low / 4096;
  return FindTrend(series, limits);
}

}  // namespace

FootprintTrend FindFootprintTrend(const Facts& facts, const RunTrends& trends) {
  const bool has_invokes = facts.cycles.invokes >= kCyclesToJudgeLeaks;
  const TimeSeries series =
      has_invokes ? facts.footprint.over_invokes : WithoutExit(facts, facts.footprint.over_time);
  FootprintTrend result{.axis = has_invokes ? AxisKind::kInvokes : AxisKind::kIdleTime};
  // What grows during a pause is what the program has asked not to have counted.
  if (series.windows.size() < 3 || facts.Has(Limitation::kWasPaused) ||
      (!has_invokes && series.span < kLeastSecondsWithoutInvokes))
    return result;
  const Trend trend = TrendOfFootprint(
      series, has_invokes ? TrendLimits{kLeastBytesInFootprint, kLeastInvokes}
                          : TrendLimits{kLeastBytesInFootprint, kLeastIdleSeconds, kExitSeconds});
  const bool is_climbing =
      trend.outcome == Trend::Outcome::kLeak &&
      (has_invokes || (trend.to - trend.from >= series.span / 2 && KeepsItsPace(series, trend)));
  const double least_bytes =
      is_climbing ? kLeastBytesInFootprint
                  : std::max({kLeastBytesInFootprint, kLeastShareOfFootprint * series.latest,
                              TransientBytesOf(facts, series)});
  const double explained = ExplainedBytesOf(facts, trends, series, trend);
  const double bytes = trend.bytes - explained;
  if (trend.outcome == Trend::Outcome::kLevel || trends.interpreters ||
      bytes < std::max(least_bytes, kLeastUnexplainedShare * trend.bytes)) {
    result.ruled_out = std::max(trend.ruled_out, least_bytes / (series.span / 3));
    return result;
  }

  // Each block that a leak keeps can pin the free memory beside it.
  if (facts.footprint.growth_place == GrowthPlace::kFreeMemory && !trends.found.empty() &&
      bytes < kMostPinnedShare * explained) {
    result.pinned_share = bytes / explained;
    return result;
  }

  const Place place = PlaceOf(facts, trend, bytes);
  const double rate = trend.rate * bytes / trend.bytes;
  const Fit fit{result.axis, series, trend.from, trend.to, trend.from_bytes, trend.rate};
  const std::string rise = "footprint rose by " + FormatBytes(Rounded(trend.bytes)) + " over " +
                           SpanText(result.axis, trend.to - trend.from);
  if (!is_climbing || !place.why_bounded.empty()) {
    const std::string pace =
        is_climbing ? ", " + FormatAmountInUnits(rate) + " per " + std::string(NameOf(result.axis))
                    : "";
    result.doubt = {.reason = "the " + rise + pace + ", in " + place.name +
                              ", which may be a leak or may level off" +
                              (place.why_bounded.empty() ? "" : ": " + place.why_bounded) +
                              "; a longer run would tell",
                    .fit = fit};
    return result;
  }
  const double per_second =
      rate * CyclesInASecond(has_invokes ? facts.AxisOf(-1, AxisKind::kInvokes)
                                         : AxisSeries{.kind = AxisKind::kIdleTime});
  result.leak = {
      .kind = has_invokes ? &kPerInvoke : &kOverTime,
      .bytes = has_invokes ? rate : bytes,
      .owner = kApplicationOwner,
      .is_outside_tflite = true,
      .evidence =
          "The " + rise + ". No counted block explains " +
          (explained < trend.bytes / 100 ? "that" : FormatBytes(Rounded(bytes)) + " of that") +
          ": it is in " + place.name + '.',
      .advice = place.advice,
      .command = place.command,
      .fit = fit,
      .mapped_bytes_a_second = per_second,
      .is_by_the_kernel = true};
  return result;
}

}  // namespace tfmon::report::leaks
