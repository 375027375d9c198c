#include "report/analysis/leaks/measure_verdict.h"

#include <cmath>

#include "report/analysis/leaks/judgement.h"
#include "report/strings/units.h"

namespace tfmon::report::leaks {
namespace {

using Outcome = Judgement::Outcome;

constexpr Standard kStandard{.least_bytes = 4096, .least_span = 8};
// A runtime and a Python keep some tables from their first use.
constexpr int64_t kFirstUseBytes = 256'000;
// A collector lets this much wait.
constexpr double kMostGarbageBytes = 64'000;

}  // namespace

LeakVerdict VerdictOf(const Measure& measure) {
  const std::string invokes = FormatCountOf(static_cast<int64_t>(measure.invokes), "invoke");
  const std::string left = FormatBytes(measure.live_bytes) + " was left";
  if (measure.invokes < kCyclesToJudgeLeaks) {
    if (measure.live_bytes < kFirstUseBytes)
      return {Leaks::kNone, left + ", and a first use may keep " + FormatBytes(kFirstUseBytes)};
    return {.reason = left + " after " + invokes + "; it takes " +
                      std::to_string(kCyclesToJudgeLeaks) + " to tell a leak from a first use"};
  }
  const Judgement judgement = Judge(TimeSeriesOf(measure.over_invokes, 1), kStandard);
  if (judgement.outcome == Outcome::kLevel) {
    return {Leaks::kNone, "no leak of " + FormatBytes(RoundedUp(judgement.ruled_out)) +
                              " per invoke, or more, in " + invokes};
  }
  const std::string grew = "the heap grew by " + FormatBytes(Rounded(judgement.bytes));
  const bool was_freed = static_cast<double>(measure.heap_bytes) < judgement.bytes / 4;
  if (judgement.outcome == Outcome::kLeak && !(was_freed && judgement.bytes < kMostGarbageBytes)) {
    return {Leaks::kFound, FormatAmountInUnits(judgement.rate) + " per invoke in " + invokes +
                               (was_freed ? ", kept until the end and then freed" : "")};
  }
  if (was_freed && judgement.bytes < kFirstUseBytes)
    return {Leaks::kNone, grew + " in " + invokes + ", and gave it back"};
  return {.reason = grew + " in " + invokes + ", which may be a leak or may level off; about " +
                    FormatCountOf(Rounded(judgement.deciding_span), "invoke") + " would tell"};
}

}  // namespace tfmon::report::leaks
