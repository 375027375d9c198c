// A table that is defined only here appears in every view, and answers every query.
#include "report/page/tables.h"

#include <gmock/gmock.h>

#include <set>
#include <sstream>

#include "report/render/views.h"
#include "tests/unit/text/sample_report.h"

namespace tfmon::report {
namespace {

using testing::HasSubstr;
using testing::Not;

struct Step {
  std::string name;
  std::vector<int> nodes;
  std::optional<int64_t> bytes;
  std::vector<std::string> tensors;
};

DataTable MakeSteps(const View& /*view*/) {
  std::vector<Step> steps = {{"CONV", {2, 3}, 1500, {"in", "out"}},
                             {"=</script>\n", {4}, {}, {}},
                             {"ADD", {0}, 70'000, {"sum"}}};
  DataTable table = TableOf(std::move(steps), [](const Step& step, Row& row) {
    row.Text("name", step.name).Show("Step");
    row.List("nodes", step.nodes).Show("Nodes").Alias("node");
    row.Bytes("packed_bytes", step.bytes).Show("Packed").Alias("peak");
    std::vector<Row> tensors;
    for (const std::string& tensor : step.tensors) {
      tensors.emplace_back().Text("tensor", tensor);
      tensors.back().Bytes("bytes", 8);
    }
    row.List("tensors", tensors);
  });
  table.title = "Steps";
  return table;
}

constexpr TableDefinition kSteps{.name = "new-steps", .make = MakeSteps};

TableList WithSteps() {
  TableList catalog = AllTables();
  catalog.push_back(&kSteps);
  return catalog;
}

// The first cell of each row, in one string.
std::string NamesFor(const Query& query, std::optional<size_t> limit = {}) {
  std::istringstream csv(RenderCsv(
      SampleReport(),
      {.tables = {"new-steps"}, .query = query, .limit = limit, .has_header = false}, WithSteps()));
  std::string names;
  for (std::string line; std::getline(csv, line);) {
    names += line.starts_with("\"'=") ? "hostile " : line.substr(1, line.find('"', 1) - 1) + " ";
  }
  return names;
}

TEST(NewTable, IsInTheLog) {
  EXPECT_THAT(RenderLog(SampleReport(), {}, WithSteps()),
              testing::EndsWith("\nSteps\n"
                                "  Step          Nodes   Packed\n"
                                "  CONV          2, 3   1.50 kB\n"
                                "  =</script>\\n  4      unknown\n"
                                "  ADD           0      70.0 kB\n"));
}

TEST(NewTable, IsInTheCsv) {
  EXPECT_EQ(RenderCsv(SampleReport(), {.tables = {"new-steps"}}, WithSteps()),
            R"("name","nodes","packed_bytes","tensors"
"CONV","2 3",1500,"in 8; out 8"
"'=</script>\n","4",unknown,
"ADD","0",70000,"sum 8"
)");
}

TEST(NewTable, IsInTheJson) {
  EXPECT_THAT(RenderJson(SampleReport(), {}, WithSteps()), HasSubstr(R"("new_steps": [
    {"name": "CONV", "nodes": [2, 3], "packed_bytes": 1500, "tensors": [{"tensor": "in", "bytes": 8}, {"tensor": "out", "bytes": 8}]},
    {"name": "=\u003c/script>\u000a", "nodes": [4], "packed_bytes": null, "tensors": []},
)"));
}

TEST(NewTable, IsOnThePage) {
  std::ostringstream page;
  WritePageTables(SampleReport(), page, WithSteps());
  EXPECT_THAT(page.str(), HasSubstr(R"({"name":"new-steps","title":"Steps")"));
  EXPECT_THAT(page.str(), HasSubstr(R"("heading":"Packed","help":"","format":"bytes"}],"rows":[
["CONV","2, 3",1500],
["=\u003c/script>\\n","4",[0,"unknown"]],
["ADD","0",70000]])"));
}

TEST(NewTable, IsSortedAndFiltered) {
  EXPECT_EQ(NamesFor({}), "CONV hostile ADD ");
  EXPECT_EQ(NamesFor({.sort = "packed_bytes"}), "ADD CONV hostile ");
  EXPECT_EQ(NamesFor({.sort = "peak"}, 1), "ADD ");
  EXPECT_EQ(NamesFor({.sort = "name", .is_reversed = true}), "CONV ADD hostile ");
  EXPECT_EQ(NamesFor({.names = {"onv", "add"}}), "CONV ADD ");
  EXPECT_EQ(NamesFor({.nodes = {3}}), "CONV ");
  EXPECT_EQ(NamesFor({.min_bytes = 1501}), "ADD ");
  EXPECT_EQ(NamesFor({.phases = {Phase::kInit}, .sort = "calls"}), "CONV hostile ADD ");
}

TEST(NewTable, IsFilteredInTheWholeLogButNotInTheWholeJson) {
  const ViewOptions options{.query = {.names = {"conv"}}};
  EXPECT_THAT(RenderLog(SampleReport(), options, WithSteps()), Not(HasSubstr("ADD")));
  EXPECT_THAT(RenderJson(SampleReport(), options, WithSteps()), HasSubstr("ADD"));
}

TEST(TableList, NoTableHasAKeyOrAnAliasTwice) {
  for (const TableDefinition* table : AllTables()) {
    const Row columns = ColumnsOf({std::string(table->name)});
    ASSERT_FALSE(columns.cells.empty()) << table->name;
    for (const auto word : {&Cell::key, &Cell::alias}) {
      std::set<std::string_view> seen;
      for (const Cell& column : columns.cells) {
        EXPECT_TRUE((column.*word).empty() || seen.insert(column.*word).second)
            << table->name << ": " << column.*word;
      }
    }
  }
}

}  // namespace
}  // namespace tfmon::report
