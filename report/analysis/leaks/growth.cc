#include "report/analysis/leaks/growth.h"

#include <algorithm>
#include <map>

#include "report/analysis/leaks/fate.h"
#include "report/analysis/leaks/idle_growth.h"

namespace tfmon::report::leaks {
namespace {

using Outcome = Judgement::Outcome;

// An op's level is the same after every invoke. A program's wanders a little.
constexpr double kLeastBytesInAnOp = 256;
constexpr double kLeastBytes = 4096;
constexpr double kLeastBytesInFewLoads = 256'000;
constexpr double kLeastInvokes = 8;
constexpr double kLeastLoads = 4;
constexpr auto kEnoughCycles = static_cast<double>(kCyclesToJudgeLeaks);

// Less what may only have taken the place of blocks that were not counted.
TimeSeries WithoutReplaced(TimeSeries series, const TimeSeries& replaced) {
  for (size_t index = 0; index < series.windows.size(); ++index) {
    const double bytes =
        replaced.windows[index * replaced.windows.size() / series.windows.size()].high;
    series.windows[index].low -= bytes;
    series.windows[index].high -= bytes;
  }
  series.latest -= replaced.latest;
  return series;
}

Judgement JudgeCounted(const AxisSeries& axis, const TimeSeries& series, const Standard& standard) {
  const Judgement judgement = Judge(series, standard);
  const TimeSeries& replaced = axis[Series::kReplaced];
  if (judgement.outcome < Outcome::kBacklog || replaced.windows.empty() ||
      replaced.latest - replaced.windows[0].low < judgement.bytes / 20) {
    return judgement;
  }
  Judgement counted = Judge(WithoutReplaced(series, replaced), standard);
  if (counted.outcome != Outcome::kLeak) return {};
  counted.from_bytes = judgement.from_bytes;
  return counted;
}

double AliveAt(const AxisSeries& loads, double load) {
  const TimeSeries& alive = loads[Series::kInterpreters];
  return alive.windows.empty() ? alive.latest : alive.At(load).high;
}

// A few loads can be a program starting, with all its interpreters staying alive.
bool Reloads(const AxisSeries& loads) {
  return loads.cycles - AliveAt(loads, loads.cycles) >= std::max(2.0, loads.cycles / 3);
}

// What grows with a pool is held by its interpreters.
bool GrowsWithThePool(const AxisSeries& axis, const Judgement& judgement) {
  return axis.kind == AxisKind::kLoads &&
         AliveAt(axis, judgement.to) - AliveAt(axis, judgement.from) >
             std::max(1.0, (judgement.to - judgement.from) / 4);
}

Standard StandardFor(const AxisSeries& axis) {
  const double least_bytes = axis.model >= 0 ? kLeastBytesInAnOp : kLeastBytes;
  if (axis.kind == AxisKind::kInvokes) return {least_bytes, kLeastInvokes};
  return {axis.cycles < kEnoughCycles && axis.model < 0 ? kLeastBytesInFewLoads : least_bytes,
          kLeastLoads};
}

// A collector lets a little garbage wait for a while. Only the exit tells that from a loss.
bool MayBeGarbage(const Report& report, const AxisSeries& axis, const AccountSeries& account,
                  const Judgement& judgement) {
  constexpr double kMostBytes = 64'000;
  constexpr double kMostCycles = 256;
  return axis.model < 0 && judgement.bytes < kMostBytes && axis.cycles < kMostCycles &&
         (!report.HasCleanedUp() || FateOf(account, judgement) != Fate::kKept);
}

bool CanBeJudged(const AxisSeries& axis) {
  return axis.kind == AxisKind::kLoads ? Reloads(axis) : axis.cycles >= kEnoughCycles;
}

// The judge's thresholds are in bytes, so each thing counts as a large block.
std::optional<Growth> FindPile(const AxisSeries& axis, Series series, double least_count) {
  constexpr double kBytesEach = 1e6;
  TimeSeries scaled = axis[series];
  for (Window& window : scaled.windows)
    window = {window.low * kBytesEach, window.high * kBytesEach, window.low};
  scaled.latest *= kBytesEach;
  Judgement judgement = Judge(scaled, {least_count * kBytesEach, StandardFor(axis).least_span});
  if (judgement.outcome != Outcome::kLeak) return std::nullopt;
  for (double* figure : {&judgement.bytes, &judgement.from_bytes, &judgement.rate})
    *figure /= kBytesEach;
  return Growth{&axis, nullptr, &axis[series], judgement};
}

// While a pool is being built, only its size tells it from a pile.
std::optional<Growth> FindInterpreterPile(const Report& report) {
  const AxisSeries& invokes = report.AxisOf(-1, AxisKind::kInvokes);
  const AxisSeries& loads = report.AxisOf(-1, AxisKind::kLoads);
  if (CanBeJudged(invokes)) {
    if (const auto pile = FindPile(invokes, Series::kInterpreters, 4)) return pile;
  }
  if (invokes.cycles != 0 && loads.last_seconds < invokes.last_seconds) return std::nullopt;
  return FindPile(loads, Series::kInterpreters, report.ended == Ending::kRunning ? 100 : 16);
}

// An op's buffers that are sized to the input grow with it, and so does the model's arena.
bool FollowsTheInput(const Report& report, const Growth& growth) {
  return growth.judgement.blocks <= 0 && growth.axis->model >= 0 &&
         std::any_of(report.resizes.begin(), report.resizes.end(), [&](const Resizes& resizes) {
           return report.owners[resizes.owner].model == growth.axis->model &&
                  static_cast<double>(resizes.grew_after_invokes) > growth.axis->cycles / 2;
         });
}

// Whether the invokes themselves account for it, and not the loads between them.
bool GrowsBetweenLoads(const Growth& growth) {
  if (growth.axis->steady_cycles == 0) return false;
  const double whole_run_rate = growth.judgement.bytes / growth.axis->cycles;
  const double rate = growth.series->steady_growth / growth.axis->steady_cycles;
  return rate >= whole_run_rate / 2 && rate <= 2 * growth.judgement.rate;
}

class Surveyor {
 public:
  explicit Surveyor(const Report& report) : report_(report) {}

  Survey Run() {
    survey_.interpreters = FindInterpreterPile(report_);
    const AxisSeries& loads = report_.AxisOf(-1, AxisKind::kLoads);
    if (Reloads(loads)) survey_.delegates = FindPile(loads, Series::kDelegates, 4);
    for (const AxisSeries& axis : report_.axes) JudgeAxis(axis);
    for (auto& [account, axes] : accounts_) Decide(axes);
    if (survey_.found.empty() && survey_.doubts.empty()) JudgeTotal();
    return std::move(survey_);
  }

 private:
  using ByAxis = std::array<std::optional<Growth>, kAxisKindCount>;

  bool HasPools() const {
    return report_.owners[kApplicationOwner].mappings.peak_bytes >= kPythonPoolBytes;
  }

  void RuleOut(const AxisSeries& axis, double rate) {
    double& ruled_out =
        axis.kind == AxisKind::kInvokes ? survey_.ruled_out_per_invoke : survey_.ruled_out_per_load;
    if (axis.cycles >= kEnoughCycles) ruled_out = std::max(ruled_out, rate);
  }

  void JudgeAxis(const AxisSeries& axis) {
    const bool is_idle_time = axis.kind == AxisKind::kIdleTime;
    if (!is_idle_time && !CanBeJudged(axis)) return;
    const Standard standard = is_idle_time ? kIdleStandard : StandardFor(axis);
    if (!is_idle_time) {
      const double unseen_bytes =
          axis.model < 0 && HasPools() ? kPythonPoolBytes : standard.least_bytes;
      RuleOut(axis, unseen_bytes / (axis.cycles * 2 / 3));
    }
    for (const AccountSeries& account : axis.accounts) {
      Judgement judgement = JudgeCounted(axis, account.series, standard);
      if (is_idle_time) {
        judgement.outcome = WeighIdleGrowth(report_, account, judgement);
      } else if (judgement.outcome == Outcome::kLeak &&
                 MayBeGarbage(report_, axis, account, judgement)) {
        judgement.outcome = Outcome::kUndecided;
      }
      if (GrowsWithThePool(axis, judgement)) continue;
      if (judgement.outcome != Outcome::kLevel) {
        accounts_[account.account][static_cast<size_t>(axis.kind)] =
            Growth{&axis, &account, &account.series, judgement};
      } else if (!is_idle_time) {
        RuleOut(axis, judgement.ruled_out);
      }
    }
  }

  // Arenas and tensors grow with the input, and thousands of ops can each keep too little to show.
  void JudgeTotal() {
    for (const AxisKind kind : {AxisKind::kInvokes, AxisKind::kLoads}) {
      const AxisSeries& axis = report_.AxisOf(-1, kind);
      if (axis.cycles < kEnoughCycles || !CanBeJudged(axis)) continue;
      const TimeSeries& total = axis[Series::kTotal];
      const Judgement judgement =
          JudgeCounted(axis, total, {kLeastBytesInFewLoads, StandardFor(axis).least_span});
      if (judgement.outcome != Outcome::kLevel && judgement.bytes >= kLeastBytesInFewLoads &&
          !GrowsWithThePool(axis, judgement))
        survey_.doubts.push_back({&axis, nullptr, &total, judgement});
    }
  }

  // Early loads can coincide with a cache that the invokes fill.
  bool IsFromLoads(const Growth& per_load) const {
    const AxisSeries& invokes = report_.AxisOf(per_load.axis->model, AxisKind::kInvokes);
    const auto same = std::find_if(
        invokes.accounts.begin(), invokes.accounts.end(),
        [&](const AccountSeries& other) { return other.account == per_load.account->account; });
    if (same == invokes.accounts.end() || invokes.steady_cycles < invokes.cycles / 2) return true;
    const double share = same->series.steady_growth / per_load.judgement.bytes;
    return share < 0.5 || share > 2;
  }

  void Decide(const ByAxis& axes) {
    const auto& [per_invoke, per_load, idle] = axes;
    const auto is_found = [](const std::optional<Growth>& growth) {
      return growth && growth->judgement.outcome >= Outcome::kBacklog;
    };
    if (is_found(per_invoke) && !FollowsTheInput(report_, *per_invoke)) {
      const bool has_loads = survey_.interpreters ||
                             Reloads(report_.AxisOf(per_invoke->axis->model, AxisKind::kLoads));
      if (!has_loads || GrowsBetweenLoads(*per_invoke)) return survey_.found.push_back(*per_invoke);
    }
    if (survey_.interpreters) return;
    if (is_found(per_load) && (is_found(per_invoke) || IsFromLoads(*per_load)))
      return survey_.found.push_back(*per_load);
    // Too few loads to go by, or they are not what it follows.
    if (is_found(per_invoke) && !per_load && !FollowsTheInput(report_, *per_invoke))
      return survey_.found.push_back(*per_invoke);
    if (is_found(idle)) return survey_.found.push_back(*idle);
    if (per_invoke) survey_.doubts.push_back(*per_invoke);
    if (per_load && IsFromLoads(*per_load)) survey_.doubts.push_back(*per_load);
    if (idle) survey_.doubts.push_back(*idle);
  }

  const Report& report_;
  Survey survey_;
  std::map<AccountId, ByAxis> accounts_;
};

}  // namespace

Survey SurveyGrowth(const Report& report) { return Surveyor(report).Run(); }

Fit FitOf(const Growth& growth) {
  const Judgement& judgement = growth.judgement;
  return {growth.axis->kind, *growth.series,       judgement.from,
          judgement.to,      judgement.from_bytes, judgement.rate};
}

}  // namespace tfmon::report::leaks
