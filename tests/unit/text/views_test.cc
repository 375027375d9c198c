#include "report/render/views.h"

#include <gmock/gmock.h>

#include <random>
#include <sstream>

#include "report/model/frames.h"
#include "report/model/names.h"
#include "report/model/sites.h"
#include "report/render/tables/owners.h"
#include "report/strings/escape.h"
#include "tests/unit/text/sample_report.h"

namespace tfmon::report {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::vector<std::string> LinesOf(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::vector<std::string> Select(const Query& query) {
  const Report report = SampleReport();
  const OpRows ops(report, query);
  std::vector<std::string> rows;
  for (const Owner* op : ops.rows()) {
    rows.push_back(LabelOf(*op) + " " + std::to_string(op->heap.peak_bytes));
  }
  return rows;
}

constexpr FindingKind kKind{"steady_state_allocation", "Steady", Cycle::kInvoke};

// Something in every section, with this name and this figure wherever one can stand.
Report FullReport(const std::string& name, int64_t figure) {
  Report report = SampleReport();
  const Figures figures{figure, figure, figure, figure, figure, figure};
  const Shape shape{2, {1, 32}};
  report.program = report.command_line = report.runtime_path = report.host_allocator = name;
  report.ended = Ending::kKilled;
  report.total = report.owners[kUnique].heap = report.owners[kUnique].tensors = figures;
  report.owners[kUnique].name = report.owners[kSubgraph].name = report.models[0].path = name;
  report.owners[kUnique].replaced_nodes = {9, 0, 1, 2, 5, 10};
  report.tensors = {{kUnique, name, shape, figure, figures}};
  report.arenas = {
      {kSubgraph, figure, figure, 0, 100, 3, shape, 4, 2, {{name, shape, figure, name, 4, true}}}};
  report.breakdown = {"after invoke 3", 1, figure, {}};
  for (size_t part = 0; part < kPartCount; ++part) {
    report.breakdown->parts.push_back(
        {static_cast<Part>(part), "key", "A part", figure, figure, true});
  }
  for (int count = 0; count < 100; ++count) {
    report.findings.push_back(
        {&kKind, static_cast<double>(figure), kUnique, false, "Seen.", "Do."});
  }
  report.in_flight = {{7, kUnique, figure}};
  report.refused = {7, kUnique, static_cast<uint64_t>(figure), 1};
  report.stack_min_bytes = 0;
  report.modules = {{"/lib/" + name, "", 0x1000, 0x2000, 0x1000}};
  report.call_sites = {{kUnique, {0x1234, 0x9999}, figures}};
  return report;
}

TEST(OpRows, SortsAndFilters) {
  EXPECT_THAT(Select({}), ElementsAre("CONV_2DPrepare_3 50000", "CONV_2D_7 25000", "UNIQUE_6 20000",
                                      "CONV_2D_3 4000"));
  EXPECT_THAT(Select({.names = {"conv"}, .phases = {Phase::kInvoke}, .sort = "node"}),
              ElementsAre("CONV_2D_3 4000", "CONV_2D_7 25000"));
  EXPECT_THAT(Select({.min_bytes = 25'000, .is_reversed = true}),
              ElementsAre("CONV_2D_7 25000", "CONV_2DPrepare_3 50000"));
  EXPECT_THAT(Select({.subgraphs = {1}}), ElementsAre());
}

TEST(OpRows, Groups) {
  EXPECT_THAT(Select({.grouping = Grouping::kNode}),
              ElementsAre("CONV_2D_3 54000", "CONV_2D_7 25000", "UNIQUE_6 20000"));
  EXPECT_THAT(Select({.grouping = Grouping::kType}), ElementsAre("CONV_2D 79000", "UNIQUE 20000"));
  EXPECT_THAT(Select({.grouping = Grouping::kPhase}), ElementsAre("prepare 50000", "invoke 49000"));
  EXPECT_THAT(Select({.grouping = Grouping::kSubgraph}), ElementsAre("Subgraph0 99000"));
}

TEST(Views, ASumOfPeaksIsLabelledAsABound) {
  const ViewOptions grouped{.tables = {"ops"}, .query = {.grouping = Grouping::kType}};
  EXPECT_THAT(RenderLog(SampleReport(), grouped), HasSubstr("Peak <="));
  EXPECT_THAT(RenderJson(SampleReport(), grouped), HasSubstr("\"peak_bytes_at_most\": 79000"));
}

TEST(Views, OneLineLeadsWithTheFootprint) {
  Report report = SampleReport();
  report.needs.footprint_bytes = 180'000'000;
  report.footprint.is_measured = true;
  EXPECT_EQ(RenderOneLine(report), "needs 180 MB; leaks: unknown");
}

TEST(Views, MicroTablesLookLikeTfliteMicros) {
  Report report = SampleReport();
  report.micro = {
      .total_bytes = 84436, .head_bytes = 55296, .tail_bytes = 29140, .memory_bytes = 84436};
  report.micro.kinds[0] = {1068, 1068, 89};
  EXPECT_EQ(RenderLog(report, {.tables = {"arena"}}),
            "[[ Table ]]: Arena\n"
            "Arena   Bytes    % Arena\n"
            "Total | 84436 |   100.00\n"
            " Head | 55296 |    65.49\n"
            " Tail | 29140 |    34.51\n"
            "These are full TFLite's sizes in Micro's format. TFLite Micro needs other sizes.\n");
  const auto csv = LinesOf(RenderCsv(report, {.tables = {"allocations"}}));
  ASSERT_EQ(csv.size(), 8);
  EXPECT_EQ(csv[0], R"("Allocation","Id","Used","Requested","Count","% Memory")");
  EXPECT_EQ(csv[1], R"("Eval tensor data",0,1068,1068,89,1.26)");
  EXPECT_EQ(csv[7], R"("Operation data",6,unknown,unknown,unknown,unknown)");
}

TEST(Views, AnUnseenHeapIsUnknownAndNotZero) {
  Report report = SampleReport();
  report.sees_malloc = false;
  EXPECT_THAT(RenderLog(report), ContainsRegex("heap +unknown +unknown +unknown"));
  EXPECT_THAT(RenderLog(report), Not(HasSubstr("100 kB")));
  EXPECT_THAT(RenderJson(report), HasSubstr(R"("heap": {"allocations": null)"));
  EXPECT_THAT(RenderCsv(report), HasSubstr(R"("op",20,unknown,unknown)"));
  EXPECT_THAT(RenderOneLine(report), HasSubstr("malloc was not seen"));
}

TEST(Views, TheHooksDoNotCountInterpreters) {
  Report report = SampleReport();
  EXPECT_THAT(RenderLog(report),
              HasSubstr("It loaded 1 model, built 1 interpreter and ran 21 invokes."));
  report.attached = Route::kHooks;
  EXPECT_THAT(RenderLog(report), HasSubstr("It ran 21 invokes."));
  EXPECT_THAT(RenderLog(report, {.tables = {"models"}}), ContainsRegex("0 +unknown +21"));
}

TEST(Views, ASiteStartsPastTheFramesOfContainers) {
  const std::vector<std::string> functions = {
      "operator new(unsigned long)",
      "void std::vector<int, std::allocator<int> >::_M_realloc_insert<int>(int*, int&&)",
      "_RNvNtCs1a2B_5alloc5alloc7realloc",
      "_$LT$T$u20$as$u20$alloc..vec..Fill$GT$::fill::h0123456789abcdef",
      "std::vector<int, std::allocator<int> > Collect(std::string)",
      "main"};
  const std::vector<uint64_t> stack = {1, 2, 3, 4, 5, 6};
  const SiteName name = NameSite(Facts{}, stack, [&](uint64_t entry) {
    return std::vector<NamedFrame>{{functions[entry - 1], functions[entry - 1]}};
  });
  EXPECT_EQ(name.FrameTexts(), std::vector(functions.begin() + 4, functions.end()));
}

TEST(Views, TheLogTellsHowARunEnded) {
  const std::string log = RenderLog(FullReport("X", 5'000'000));
  for (const char* text :
       {"did not end cleanly", "Thread 7 was in X_6, with a request for 5.00 MB under way",
        "refused 1 request: 5.00 MB in X_6", "replaced 6 nodes: 0-2, 5, 9-10", "X+0x234", "0x9999",
        "grew from 100 B after 3 invokes, for an input of [1,32]", "and 96 more"}) {
    EXPECT_THAT(log, HasSubstr(text));
  }
}

TEST(Views, AnAddressThatTwoLibrariesHadIsGivenToNeither) {
  Report report = SampleReport();
  report.modules = {{"/lib/first.so", "", 0x1000, 0x3000, 0x1000},
                    {"/lib/second.so", "", 0x2000, 0x4000, 0x2000},
                    {"/lib/first.so", "", 0x1000, 0x3000, 0x1000}};
  EXPECT_THAT(FramesOf(report, std::vector<uint64_t>{0x1010, 0x2010, 0x4000, 0x4001}, {}),
              ElementsAre("first.so+0x10", "0x2010", "second.so+0x2000", "0x4001"));
}

TEST(Views, TheFirstScreenStaysShortHoweverMuchThereIsToSay) {
  constexpr FindingKind kLeak{"leak_per_invoke", "Leak", Cycle::kInvoke, true};
  Report report = FullReport("X", 5'000'000);
  report.needs = {100'000'000, 120'000'000};
  report.run_needs = {300'000'000, 320'000'000};
  for (int count = 0; count < 100; ++count) {
    report.workers.push_back(
        {.program = "worker", .pid = count + 1, .own_bytes = 1000, .leaks = "found"});
    report.in_flight.push_back({count, kUnique, 1});
    report.findings.push_back(
        {&kLeak, 1000, kUnique, false, "Seen.", "Do " + std::to_string(count)});
    report.remedies.push_back({.title = "Change", .footprint_bytes = 50'000'000});
  }
  const std::string screen = RenderLog(report, {.tables = {"summary"}});
  EXPECT_LE(LinesOf(screen).size(), 45);
  EXPECT_THAT(screen, ContainsRegex("does it need.*Where does.*Does it grow.*should I do"));
}

TEST(Views, ThePartsOfTheFirstScreenSumToTheFootprint) {
  Report report = SampleReport();
  report.needs = {100'000'000, 100'000'000};
  report.breakdown = {.rss_bytes = 150'000'000, .anonymous_bytes = 60'000'000};
  for (size_t part = 0; part < kPartCount; ++part)
    report.breakdown->parts.push_back({static_cast<Part>(part)});
  const auto set = [&](Part part, int64_t bytes) {
    report.breakdown->parts[static_cast<size_t>(part)].resident_bytes = bytes;
  };
  set(Part::kModelMappings, 30'000'000);
  set(Part::kCode, 45'000'000);
  set(Part::kDelegateSetup, 45'000'000);
  set(Part::kApplicationHeap, 30'000'000);
  report.breakdown->details = {{Part::kDelegateSetup, Detail::kWeightCache, 20'000'000},
                               {Part::kApplicationHeap, Detail::kModelBuffer, 12'000'000}};
  EXPECT_THAT(RenderLog(report, {.tables = {"summary"}}),
              ContainsRegex("More at the peak[^0-9]*40.0 MB +40.0%.*packed weights[^0-9]*25.0 MB.*"
                            "own heap +18.0 MB.*into memory +12.0 MB.*Everything else +5.00 MB"));
}

TEST(Views, APeakAfterTheBreakdownIsGivenToTheOpThatHeldIt) {
  Report report = SampleReport();
  report.needs = {250'000'000, 250'000'000};
  report.breakdown = {.rss_bytes = 60'000'000, .anonymous_bytes = 50'000'000};
  report.total.peak_bytes = 420'000'000;
  report.owners[kUnique].heap.bytes_at_peak = 400'000'000;
  const ViewOptions summary{.tables = {"summary"}};
  EXPECT_THAT(RenderLog(report, summary), ContainsRegex("at the peak, in UNIQUE_6 +200 MB"));
  report.owners[kUnique].heap.bytes_at_peak = 210'000'000;
  EXPECT_THAT(RenderLog(report, summary), ContainsRegex("not divided up +200 MB"));
}

TEST(Views, AFindingThatIsSmallForItsRunIsBelowTheFirstScreen) {
  Report report = SampleReport();
  report.findings.push_back({&kKind, 33'000, kUnique, false, "Seen.", "Reuse the buffer."});
  report.needs = {180'000'000, 180'000'000};
  EXPECT_THAT(RenderLog(report, {.tables = {"summary"}}), Not(HasSubstr("Reuse the buffer.")));
  EXPECT_THAT(RenderLog(report), HasSubstr("Reuse the buffer."));
  report.needs = {300'000, 300'000};
  EXPECT_THAT(RenderLog(report, {.tables = {"summary"}}), HasSubstr("Reuse the buffer."));
}

TEST(Views, AnyReportFitsAnyWidthAndStaysText) {
  std::mt19937_64 random(1);
  const std::string name = "=1,\"\n\x1b[2J\xff畳 " + std::string(300, 'x');
  for (const int64_t figure :
       {int64_t{0}, int64_t{123'456'789}, int64_t{-1}, INT64_MAX, INT64_MIN}) {
    const Report report = FullReport(name, figure);
    for (int round = 0; round < 4; ++round) {
      const size_t width = 80 + random() % 60;
      const std::string log = RenderLog(report, {.style = {.width = width}});
      for (const std::string& line : LinesOf(log)) ASSERT_LE(DisplayWidth(line), width) << line;
      for (const std::string& line :
           LinesOf(log + RenderJson(report) + RenderCsv(report) + RenderOneLine(report))) {
        ASSERT_EQ(ForTerminal(line), line);
      }
    }
  }
}

TEST(Views, EveryTableOfAnEmptyReportHasAHeaderOrAnExplanation) {
  const Report report{{.owners = {{}, {}}}};
  for (const TableDefinition* table : AllTables()) {
    const ViewOptions options{.tables = {std::string(table->name)}};
    EXPECT_THAT(RenderCsv(report, options), testing::StartsWith("\""));
    EXPECT_NE(RenderLog(report, options), "");
  }
  EXPECT_THAT(RenderJson(report), HasSubstr(R"("rss_bytes": 0, "parts": {"unexplained": 0})"));
}

}  // namespace
}  // namespace tfmon::report
