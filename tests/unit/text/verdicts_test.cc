#include "report/cli/compare/verdicts.h"

#include <gmock/gmock.h>

#include "report/analysis/leaks/leaks.h"
#include "report/cli/compare/budgets.h"
#include "report/cli/compare/pairs.h"
#include "tests/unit/text/sample_report.h"

namespace tfmon::cli {
namespace {

using report::Report;
using report::SampleReport;
using testing::ElementsAre;

std::vector<Verdict> JudgeAll(const Report& report, const Report* baseline,
                              const CheckOptions& options) {
  std::vector<Verdict> verdicts = Judge(report, options);
  const RunReports before{baseline != nullptr ? *baseline : report, {baseline}};
  for (Verdict& verdict :
       JudgeRun({report, {&report}}, baseline != nullptr ? &before : nullptr, options))
    verdicts.push_back(std::move(verdict));
  return verdicts;
}

Outcome OutcomeOf(const Report& report, const CheckOptions& options,
                  const Report* baseline = nullptr) {
  return JudgeAll(report, baseline, options).at(0).outcome;
}

Report WithFootprint(int64_t bytes, int64_t pages_read = 0) {
  Report report = SampleReport();
  report.footprint = {.bytes = bytes, .is_measured = true};
  report.needs = {bytes, bytes + pages_read};
  return report;
}

TEST(Verdicts, APeakIsJudgedOnlyOutsideItsUncertainty) {
  Report report = SampleReport();
  report.peak_uncertainty_bytes = 100;
  EXPECT_EQ(OutcomeOf(report, {.max_peak = 99'899}), Outcome::kBroken);
  EXPECT_EQ(OutcomeOf(report, {.max_peak = 99'900}), Outcome::kUnjudged);
  EXPECT_EQ(OutcomeOf(report, {.max_peak = 100'099}), Outcome::kUnjudged);
  EXPECT_EQ(OutcomeOf(report, {.max_peak = 100'100}), Outcome::kKept);
}

TEST(Verdicts, NothingPassesOnACaptureThatLacksSomething) {
  const CheckOptions all{.max_peak = 1'000'000, .max_invoke_allocations = 0, .forbids_leaks = true};
  Report whole = SampleReport();
  whole.leaks.answer = report::Leaks::kNone;
  for (const Verdict& verdict : JudgeAll(whole, &whole, all))
    EXPECT_EQ(verdict.outcome, Outcome::kKept);

  std::vector<Report> lacking(5, whole);
  lacking[0].is_partial = true;
  lacking[1].sees_malloc = false;
  lacking[2].counts_are_whole = false;
  lacking[3].ended = report::Ending::kKilled;
  lacking[4].ended = report::Ending::kRunning;
  for (const Report& report : lacking) {
    const std::vector<Verdict> verdicts = JudgeAll(report, &whole, all);
    ASSERT_EQ(verdicts.size(), 4);
    for (const Verdict& verdict : verdicts) EXPECT_EQ(verdict.outcome, Outcome::kUnjudged);
    EXPECT_EQ(OutcomeOf(whole, {}, &report), Outcome::kUnjudged);
  }
  EXPECT_EQ(OutcomeOf(lacking[2], {.max_peak = 10}), Outcome::kBroken);
}

TEST(Verdicts, AQuietModelDoesNotDiluteANoisyOne) {
  Report report = SampleReport();
  report.owners[report::kUnique].steady_allocations = 20 * 30;
  report.owners[report::kConvInvoke].steady_allocations = 20 * 5;
  report.models.push_back({.cycles = {.invokes = 1001, .steady_invokes = 1000}});
  report.cycles.steady_invokes += 1000;
  EXPECT_EQ(OutcomeOf(report, {.max_invoke_allocations = 35}), Outcome::kKept);
  EXPECT_THAT(JudgeAll(report, nullptr, {.max_invoke_allocations = 34}).at(0).culprits,
              ElementsAre("UNIQUE_6 of model 0 makes 30 per invoke",
                          "CONV_2D_3 of model 0 makes 5 per invoke"));
  report.models[1].cycles = {.invokes = 1};
  EXPECT_EQ(OutcomeOf(report, {.max_invoke_allocations = 35}), Outcome::kUnjudged);
}

TEST(Verdicts, AModelThatRanSeldomDoesNotBlockTheVerdict) {
  Report report = SampleReport();
  report.axes = {{.cycles = 21}};
  const auto outcome_of_leaks = [&] {
    report::JudgeLeaks(report);
    return OutcomeOf(report, {.forbids_leaks = true});
  };
  report.models.push_back({.cycles = {.interpreters_created = 1}});
  EXPECT_EQ(outcome_of_leaks(), Outcome::kKept);
  report.models[1].cycles.invokes = kCyclesToJudgeLeaks - 1;
  EXPECT_EQ(outcome_of_leaks(), Outcome::kKept);
  EXPECT_THAT(report.leaks.reason, testing::HasSubstr("model 1 ran too seldom"));
  report.models[1].cycles.invokes = kCyclesToJudgeLeaks;
  EXPECT_EQ(outcome_of_leaks(), Outcome::kKept);
  report.limitations = BitOf(Limitation::kUnknownLayout);
  EXPECT_EQ(outcome_of_leaks(), Outcome::kUnjudged);
  EXPECT_EQ(OutcomeOf(report, {.max_invoke_allocations = 0}), Outcome::kUnjudged);
}

TEST(Verdicts, GrowthIsAllowedAsAShareOrASize) {
  const Report baseline = SampleReport();
  Report report = baseline;
  report.total.peak_bytes += 5001;
  report.owners[report::kConvPrepare].heap.peak_bytes += 5001;
  EXPECT_THAT(JudgeAll(report, &baseline, {}).at(0).culprits,
              ElementsAre("CONV_2DPrepare_3: 5.00 kB more"));
  EXPECT_EQ(OutcomeOf(report, {.max_growth = {.percent = 5.1}}, &baseline), Outcome::kKept);
  EXPECT_EQ(OutcomeOf(report, {.max_growth = {.bytes = 5001}}, &baseline), Outcome::kKept);
  EXPECT_EQ(OutcomeOf(report, {.max_growth = {.bytes = 5000}}, &baseline), Outcome::kBroken);
}

TEST(Budgets, ABaselineGoesByTheKernelsFigures) {
  const Report baseline = WithFootprint(100'000'000);
  EXPECT_EQ(OutcomeOf(WithFootprint(105'000'000), {}, &baseline), Outcome::kKept);
  EXPECT_EQ(OutcomeOf(WithFootprint(105'000'001), {}, &baseline), Outcome::kBroken);
  EXPECT_EQ(OutcomeOf(WithFootprint(100'000'000, 6'000'000), {}, &baseline), Outcome::kBroken);
  Report untouched = baseline;
  untouched.total.peak_bytes += 50'000'000;
  EXPECT_EQ(OutcomeOf(untouched, {}, &baseline), Outcome::kKept);
}

TEST(Budgets, BlocksDecideOnAChangeThatTheKernelCannotShow) {
  const Report baseline = WithFootprint(2'000'000);
  const CheckOptions strict{.max_growth = {}};
  Report report = WithFootprint(2'300'000);
  EXPECT_EQ(OutcomeOf(report, strict, &baseline), Outcome::kKept);
  report.total.peak_bytes += 1;
  EXPECT_EQ(OutcomeOf(report, strict, &baseline), Outcome::kBroken);
}

TEST(Budgets, ARunThatDidNotGetWhatItAskedForIsNeverWithinALimit) {
  const CheckOptions options{.max_footprint = 2000, .allows_unfinished = true};
  std::vector<Report> reports(4, WithFootprint(1000));
  reports[0].ended = reports[1].ended = reports[2].ended = report::Ending::kKilled;
  reports[1].end.is_out_of_memory = true;
  reports[2].beyond_rss.cgroup = {.bytes = 1900, .cache_bytes = 100, .limit_bytes = 2000};
  reports[3].refused = {.bytes = 5000, .count = 1};
  EXPECT_EQ(OutcomeOf(reports[0], options), Outcome::kKept);
  for (const Report& report : std::span(reports).subspan(1)) {
    EXPECT_EQ(OutcomeOf(report, options), Outcome::kUnjudged);
    EXPECT_EQ(OutcomeOf(report, {.max_footprint = 999}), Outcome::kBroken);
  }
}

TEST(MatchModels, GoesByFingerprintAndThenByOrder) {
  const auto with = [](const std::vector<uint64_t>& fingerprints) {
    Report report;
    for (const uint64_t fingerprint : fingerprints)
      report.models.push_back({.fingerprint = fingerprint});
    return report;
  };
  EXPECT_THAT(MatchModels(with({1, 2, 3}), with({3, 9, 1})), ElementsAre(2, 1, 0));
  EXPECT_THAT(MatchModels(with({0, 0}), with({5, 0})), ElementsAre(0, 1));
  EXPECT_THAT(MatchModels(with({1, 2}), with({2})), ElementsAre(1, 0));
}

}  // namespace
}  // namespace tfmon::cli
