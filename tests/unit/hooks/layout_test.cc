// Each check of a Subgraph's layout has its own answer.
#include <gtest/gtest.h>

#include <cstddef>
#include <functional>
#include <optional>

#include "hooks/process/monitor.h"
#include "hooks/tflite/subgraph_layout.h"
#include "tests/unit/hooks/monitored_process.h"
#include "tests/unit/hooks/scripted_interpreter.h"

namespace tfmon::test {
namespace {

std::optional<Limitation> FailureAfter(
    const std::function<void(ScriptedSubgraph&, abi::Context*&)>& change) {
  StartMonitoring();
  ScriptedInterpreter interpreter("layout");
  ScriptedSubgraph& subgraph = interpreter.subgraph();
  // A first node that waits for its temporaries.
  const auto array = [] { return new (ApplicationMalloc(2 * sizeof(int))) abi::IntArray{}; };
  subgraph.nodes.push_back({.node = {array(), array(), array()}});
  const void* latest_block = subgraph.nodes[0].node.intermediates;
  abi::Context* context = &subgraph.context;
  change(subgraph, context);
  const auto found = FindSubgraphLayout(g_recorder.blocks, context, {.latest_block = latest_block});
  if (const Limitation* failure = std::get_if<Limitation>(&found)) return *failure;
  const auto& layout = std::get<SubgraphLayout>(found);
  EXPECT_EQ(layout.node_bytes, sizeof(ScriptedNode));
  EXPECT_EQ(&SubgraphReader(*context, layout).NodeAt(0), &subgraph.nodes[0].node);
  EXPECT_EQ(SubgraphReader(*context, layout).NodeAt(1).inputs, nullptr);
  return std::nullopt;
}

TEST(LayoutTest, NamesTheCheckThatFails) {
  using enum Limitation;
  abi::Context elsewhere{};
  EXPECT_EQ(FailureAfter([](auto&, auto&) {}), std::nullopt);
  EXPECT_EQ(FailureAfter([&](auto&, auto& context) { context = &(elsewhere = *context); }),
            kContextNotFound);
  EXPECT_EQ(FailureAfter([](auto&, auto& context) { context->tensor_count = 1; }),
            kTensorsNotFound);
  EXPECT_EQ(
      FailureAfter([](auto& subgraph, auto&) { subgraph.nodes[0].node.user_data = &subgraph; }),
      kNodesNotFound);
  EXPECT_EQ(FailureAfter([](auto& subgraph, auto&) { subgraph.outputs = {2}; }), kInputsNotFound);
  EXPECT_EQ(FailureAfter([](auto& subgraph, auto&) { subgraph.plan = {7}; }), kPlanNotFound);
  EXPECT_EQ(FailureAfter([](auto& subgraph, auto&) { subgraph.siblings->clear(); }),
            kSubgraphsNotFound);
}

}  // namespace
}  // namespace tfmon::test
