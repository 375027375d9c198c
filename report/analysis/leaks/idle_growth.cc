#include "report/analysis/leaks/idle_growth.h"

#include <algorithm>
#include <cmath>

#include "report/analysis/leaks/fate.h"

namespace tfmon::report::leaks {
namespace {

using Outcome = Judgement::Outcome;

constexpr double kLeastSeconds = 1;
constexpr double kLeastBytesInDoubt = 1'000'000;
constexpr double kLeastBytesInAMoment = 4'000'000;
constexpr double kLeastBlocksInAMoment = 16;

// A loop keeps its pace, and imports do not.
bool KeepsItsPace(const TimeSeries& series, const Judgement& judgement) {
  constexpr int kParts = 8;
  if (judgement.shape != Shape::kSteady) return true;
  const double seconds = (judgement.to - judgement.from) / kParts;
  // Few blocks fall unevenly into the parts.
  const double slack = judgement.blocks >= 1 ? kParts / judgement.blocks : 0;
  for (int part = 0; part < kParts; ++part) {
    const double begin = judgement.from + part * seconds;
    const double share =
        (series.At(begin + seconds).low - series.At(begin).low) / (judgement.bytes / kParts);
    if (share < 0.6 - slack || share > 1.5 + slack) return false;
  }
  return true;
}

// Blocks of one average size, from first to last, come from one loop.
bool HasLikeBlocks(const TimeSeries& series, const Judgement& judgement) {
  const Window& first = series.At(judgement.from);
  return std::all_of(&first, &series.At(judgement.to), [&](const Window& window) {
    return std::abs((window.low - first.low) / judgement.bytes -
                    (window.blocks - first.blocks) / judgement.blocks) < 0.1;
  });
}

}  // namespace

Outcome WeighIdleGrowth(const Report& report, const AccountSeries& account,
                        const Judgement& judgement) {
  if (judgement.outcome == Outcome::kLevel) return Outcome::kLevel;
  const TimeSeries& series = account.series;
  const double seconds = judgement.to - judgement.from;
  const bool has_used_tflite = report.cycles.interpreters_created + report.cycles.invokes != 0;
  if (judgement.outcome != Outcome::kUndecided && seconds >= kLeastSeconds &&
      (has_used_tflite || seconds >= series.span / 2) && KeepsItsPace(series, judgement)) {
    return judgement.outcome;
  }
  const bool is_kept = FateOf(account, judgement) == Fate::kKept;
  if (judgement.outcome == Outcome::kLeak && has_used_tflite && report.HasCleanedUp() && is_kept &&
      account.kind == AccountKind::kHeap && judgement.bytes >= kLeastBytesInAMoment &&
      judgement.blocks >= kLeastBlocksInAMoment && HasLikeBlocks(series, judgement)) {
    return Outcome::kLeak;
  }
  const bool is_doubtful = judgement.bytes >= kLeastBytesInDoubt &&
                           (seconds >= kLeastSeconds || report.ended != Ending::kExit);
  return is_doubtful ? Outcome::kUndecided : Outcome::kLevel;
}

}  // namespace tfmon::report::leaks
