// Findings are judged from a Report alone, so their floors can be tested to the byte.
#include "report/analysis/findings/findings.h"

#include <gmock/gmock.h>

#include "report/analysis/analyze.h"
#include "report/model/names.h"
#include "tests/unit/text/sample_report.h"

namespace tfmon::report {
namespace {

using testing::ElementsAre;

std::vector<std::string> HeadlinesOf(const Report& report) {
  std::vector<std::string> headlines;
  for (const Finding& finding : FindingsOf(report))
    headlines.push_back(HeadlineOf(report, finding));
  return headlines;
}

// With `extra` at 0, each of three kinds is exactly at its floor.
Report NearTheFloors(int64_t extra) {
  Report report = SampleReport();
  report.retention = {
      .freed_bytes = 16'000'000 + extra, .rss_bytes = 20'000'000, .interpreters_bytes = 100'000};
  report.resizes = {{.owner = kSubgraph, .kept = {{.arena_bytes = 256'000 + extra}}}};
  report.models[0].weights_owner = kConvPrepare;
  report.models[0].repeated_weight_bytes = 1'000'000 + extra;
  return report;
}

TEST(Findings, StartAtTheirFloorsAndStandInTheOrderOfTheirKinds) {
  EXPECT_THAT(HeadlinesOf(NearTheFloors(-1)), ElementsAre());
  EXPECT_THAT(HeadlinesOf(NearTheFloors(0)),
              ElementsAre("allocator_retention: 16.0 MB in the allocator, outside TFLite",
                          "high_water: 256 kB in Subgraph0",
                          "duplicate_weights: 1.00 MB in CONV_2DPrepare_3"));
}

TEST(Findings, ACaptureWithNoHistoryHasNoVerdict) {
  Report facts = SampleReport();
  facts.axes = {{.cycles = 21}};
  EXPECT_EQ(Analyze(Facts(facts))->leaks.answer, Leaks::kNone);
  facts.format_version = 2;
  EXPECT_EQ(Analyze(Facts(facts))->leaks.answer, Leaks::kUnknown);
}

// 8 bytes take 32 in glibc: at 30 invokes a second, 82,944,000 a day.
TEST(Findings, ALeakHasItsPaddedPaceAndTheTimeLeft) {
  constexpr int kInvokes = 128;
  Report report = SampleReport();
  report.host_allocator = "glibc";
  report.cycles.invokes = report.models[0].cycles.invokes = kInvokes;
  AccountSeries account{
      .owner = kConvInvoke, .series = {.span = kInvokes}, .final_bytes = 8 * kInvokes};
  for (int invoke = 0; invoke < kInvokes; ++invoke)
    account.series.windows.push_back({8.0 * invoke, 8.0 * invoke, 1.0 * invoke});
  report.axes.resize(AxisIndexOf(0, AxisKind::kInvokes));
  report.axes.push_back(
      {.model = 0, .cycles = kInvokes, .seconds = (kInvokes - 1) / 30.0, .accounts = {account}});
  report.rooms = {{MemoryLimit::kDevice, 4'000'000'000, 3'000'000'000},
                  {MemoryLimit::kCgroup, 512'000'000, 3 * 82'944'000}};
  report = *Analyze(Facts(report));
  ASSERT_EQ(report.findings.size(), 1U);
  EXPECT_EQ(report.findings[0].bytes, 8);
  EXPECT_EQ(report.findings[0].bytes_per_hour, 82'944'000 / 24);
  EXPECT_THAT(report.findings[0].evidence,
              testing::EndsWith("82.9 MB a day with the allocator's padding, which fills the "
                                "cgroup's limit of 512 MB in about 3 days."));
  // Its library could not sample stacks.
  EXPECT_THAT(report.notes, ElementsAre(testing::Field(&Note::key, "no_site")));
}

TEST(Findings, SteadyAllocationIsReportedWhereSomethingCanBeDone) {
  const auto count_for = [](Owner op, int64_t allocations, int64_t bytes) {
    Report report = SampleReport();
    op.calls = 21;
    op.allocating_invokes = 20;
    op.steady_allocations = 20 * allocations;
    op.steady_bytes = 20 * bytes;
    report.owners[kUnique] = op;
    return HeadlinesOf(report).size();
  };
  Owner op = Op("MINE", 6, Phase::kInvoke, 1);
  EXPECT_EQ(count_for(op, 1, 1000), 1U);
  op.is_builtin = true;
  EXPECT_EQ(count_for(op, 2, 600'000), 0U);
  EXPECT_EQ(count_for(op, 32, 1000), 1U);
}

TEST(Findings, FlexOpsThatAllocateOnEveryRunAreNamed) {
  Report report = SampleReport();
  Owner& flex = report.owners[kUnique] = Op("TfLiteFlexDelegate", 6, Phase::kInvoke, 1);
  flex.kind = OwnerKind::kDelegate;
  flex.calls = 21;
  flex.allocating_invokes = 20;
  flex.steady_allocations = flex.steady_bytes = 60;
  flex.replaced_nodes = {8, 9};
  report.owners.push_back(Op("FlexPow", 8, Phase::kInit, 1));
  report.owners.push_back(Op("Flex\x1b[31m", 9, Phase::kInit, 1));
  report.owners.push_back(Op("FlexErf", 10, Phase::kInit, 1));
  EXPECT_THAT(FindingsOf(report).at(0).evidence, testing::EndsWith(" It runs FlexPow."));
}

TEST(Findings, NoneIsMadeWithoutTheHeap) {
  Report report = NearTheFloors(0);
  report.sees_malloc = false;
  EXPECT_THAT(HeadlinesOf(report), ElementsAre());
}

}  // namespace
}  // namespace tfmon::report
