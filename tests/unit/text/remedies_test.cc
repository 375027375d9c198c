// Remedies for setups that the tests have no real runtime for.
#include "report/analysis/remedies/remedies.h"

#include <gmock/gmock.h>

#include "report/analysis/remedies/withheld.h"
#include "tests/unit/text/sample_report.h"

namespace tfmon::report {
namespace {

using testing::HasSubstr;

// A model with 20 MB of packed weights, in a workspace that an old planner has made too large.
Report ReportOfOneLayer(Api api, int features) {
  constexpr int64_t kBytes = 20'000'000;
  Report report = SampleReport();
  report.cache_folder = "/cache";
  report.models[0].bytes = kBytes;
  report.models[0].setup = {api,    features, 4, {}, {}, kFileExists | kFileIsTheModel,
                            kBytes, kBytes};
  report.layers = {{.model = 0,
                    .node = 0,
                    .name = "CONV_2D",
                    .delegate_node = 1,
                    .packed_bytes = kBytes,
                    .kernel_bytes = kBytes}};
  report.plans = {{.owner = kSubgraph,
                   .kind = ListingKind::kWorkspace,
                   .bytes = kBytes,
                   .steps = {0},
                   .alive_bytes = {kBytes / 2}}};
  RssBreakdown& breakdown = report.breakdown.emplace();
  breakdown.rss_bytes = 3 * kBytes;
  breakdown.parts.resize(kPartCount);
  breakdown.details = {{Part::kDelegateSetup, Detail::kPackedWeights, kBytes},
                       {Part::kDelegateWorkspace, Detail::kWorkspace, kBytes}};
  return report;
}

std::optional<Remedy> RemedyIn(const Report& report, std::string_view key) {
  for (Remedy& remedy : RemediesOf(report)) {
    if (remedy.key == key) return std::move(remedy);
  }
  return std::nullopt;
}

TEST(Remedies, ASmallerInputShrinksNoInterpretersPersistentArena) {
  Report report = ReportOfOneLayer(Api::kTfliteRuntimePython, 0);
  report.plans.clear();
  report.models[0].setup.largest_input = {4, {2, 224, 224, 3}};
  report.arenas = {{kSubgraph, 15'000'000, 6'000'000, 9'000'000}};
  report.owners[kSubgraph].arenas.bytes_at_peak = 4 * int64_t{15'000'000};
  // Four interpreters each save half of their 6 MB.
  EXPECT_NEAR(RemedyIn(report, "smaller_input").value_or(Remedy()).footprint_bytes, 12e6, 1e5);
}

TEST(Remedies, ANewerRuntimeNeedsAWheelForThatPython) {
  Report report = ReportOfOneLayer(Api::kTfliteRuntimePython, 0);
  EXPECT_THAT(RemedyIn(report, "newer_runtime").value_or(Remedy()).code,
              HasSubstr("from ai_edge_litert.interpreter import"));
  report.pointer_bytes = 4;
  EXPECT_FALSE(RemedyIn(report, "newer_runtime"));
  report.pointer_bytes = 8;
  report.unread_python = 0x309;
  EXPECT_FALSE(RemedyIn(report, "newer_runtime"));
}

TEST(Remedies, AThreadCountThatWasNotSeenIsAskedFor) {
  Report report = ReportOfOneLayer(Api::kStatic, kHasXnnpackOptions | kHasWeightCache);
  report.models[0].setup.threads.reset();
  EXPECT_THAT(RemedyIn(report, "weight_cache").value_or(Remedy()).code,
              HasSubstr("bool load_model(LoadedModel* model, int threads)"));
}

TEST(Remedies, NoCodeLoadsAModelThatItWouldChange) {
  const Report plain = ReportOfOneLayer(Api::kCpp, kHasXnnpackOptions | kHasWeightCache);
  std::vector<Report> reports(5, plain);
  reports[1].owners.push_back(Op("MyOp", 9, Phase::kInit, 0));
  reports[2].models[0].setup.file = kFileExists;
  reports[3].models[0].setup.file |= kFileWasPatched;
  reports[4].models[0].setup.api = Api::kFramework;
  for (size_t index = 0; index < reports.size(); ++index) {
    for (const char* key : {"weight_cache", "without_xnnpack"})
      EXPECT_EQ(RemedyIn(reports[index], key).has_value(), index == 0) << key << index;
  }
}

TEST(Remedies, PythonMovesToCompiledModelOnlyIfShapesStay) {
  Report report = ReportOfOneLayer(Api::kLiteRtPython, kHasXnnpackOptions | kHasWeightCache);
  report.tensors = {{.owner = kConvInvoke, .figures = {.allocations = 1}}};
  EXPECT_TRUE(RemedyIn(report, "weight_cache"));
  report.tensors[0].owner = kUnique;
  EXPECT_FALSE(RemedyIn(report, "weight_cache"));
}

TEST(Remedies, AFrameworkGetsTheFlagAndIsToldWhatItHides) {
  Report report = ReportOfOneLayer(Api::kFramework, 0);
  report.host_allocator = "glibc";
  report.breakdown->details.push_back({Part::kDelegateWorkspace, Detail::kIndirection, 9'000'000});
  report.remedies = RemediesOf(report);
  EXPECT_EQ(report.remedies.at(0).key, "file_backed_weights");
  const std::vector<WithheldRemedy> withheld = WithheldRemediesOf(report);
  ASSERT_EQ(withheld.size(), 1U);
  EXPECT_EQ(withheld[0].key, "transient_indirection");
  EXPECT_THAT(withheld[0].reason, HasSubstr("MediaPipe"));
}

TEST(Remedies, ACacheNeedsAFolderOnADisk) {
  Report report = ReportOfOneLayer(Api::kC, kHasXnnpackOptions | kHasWeightCache);
  EXPECT_TRUE(RemedyIn(report, "weight_cache"));
  report.cache_folder.clear();
  EXPECT_FALSE(RemedyIn(report, "weight_cache"));
}

}  // namespace
}  // namespace tfmon::report
