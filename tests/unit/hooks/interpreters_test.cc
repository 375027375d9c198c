// Scripted interpreters, one at a time.
#include <gtest/gtest.h>

#include <memory>
#include <thread>

#include "hooks/attach/block_classifier.h"
#include "hooks/graph/graph_registry.h"
#include "tests/unit/hooks/monitored_process.h"
#include "tests/unit/hooks/scripted_interpreter.h"

namespace tfmon::test {
namespace {

template <size_t kBytes>
int UseScratch(abi::Context* /*context*/, abi::Node* /*node*/) {
  Free(ApplicationMalloc(kBytes));
  return abi::kOk;
}

constexpr abi::Callbacks kAllocating = {
    .init = [](abi::Context*, const char*, size_t) { return ApplicationMalloc(100); },
    .free =
        [](abi::Context*, void* state) {
          Free(ApplicationMalloc(400));
          Free(state);
        },
    .prepare = UseScratch<200>,
    .invoke = UseScratch<300>};

class InterpretersTest : public testing::Test {
 protected:
  void SetUp() override { StartMonitoring(); }

  static std::unique_ptr<ScriptedInterpreter> Make(bool keeps_block = false) {
    auto interpreter = std::make_unique<ScriptedInterpreter>(
        testing::UnitTest::GetInstance()->current_test_info()->name(), keeps_block);
    interpreter->AddNode(kAllocating);
    interpreter->AddNode(kAllocating);
    return interpreter;
  }
};

TEST_F(InterpretersTest, EachPhaseIsChargedApart) {
  auto interpreter = Make();
  const ModelId model = interpreter->model();
  interpreter->Prepare();
  for (int invoke = 0; invoke < 5; ++invoke) interpreter->Invoke();
  EXPECT_EQ(CountersOf(model, "Op", Phase::kInit).live_bytes, 2 * 100);
  interpreter.reset();
  EXPECT_EQ(CountersOf(model, "Op", Phase::kInit).live_bytes, 0);
  EXPECT_EQ(CountersOf(model, "Op", Phase::kPrepare).allocated_bytes, 2U * 200);
  EXPECT_EQ(CountersOf(model, "Op", Phase::kInvoke).allocated_bytes, 5U * 2 * 300);
  EXPECT_EQ(CountersOf(model, "Op", Phase::kFree).allocated_bytes, 2U * 400);
  EXPECT_EQ(CyclesOf(model).invokes, 5U);
  EXPECT_EQ(CyclesOf(model).interpreters_ended, 1U);
}

TEST_F(InterpretersTest, ANodesFirstRunIsWarmUpHoweverLateItComes) {
  const auto interpreter = Make();
  interpreter->AddNode(kAllocating, "Late");
  interpreter->Prepare();
  std::vector<int>& plan = interpreter->subgraph().plan;
  for (const std::vector<int>& nodes : {std::vector{0, 1}, {0, 1}, {2}, {2}, {2}}) {
    plan.assign(nodes.begin(), nodes.end());
    interpreter->Invoke();
  }
  const Counters late = CountersOf(interpreter->model(), "Late", Phase::kInvoke);
  EXPECT_EQ(late.allocations, 3U);
  EXPECT_EQ(late.steady_allocations, 2U);
  EXPECT_EQ(CyclesOf(interpreter->model()).steady_invokes, 3U);
}

TEST_F(InterpretersTest, ArenasAndDynamicTensorsAreNotHeap) {
  const auto interpreter = Make();
  interpreter->AddNode({.invoke =
                            [](abi::Context* context, abi::Node*) {
                              ScriptedInterpreter::ResizeOutput(context, 250);
                              return abi::kOk;
                            }},
                       "Resize");
  interpreter->Prepare();
  interpreter->AllocateArena(64'000);
  for (int invoke = 0; invoke < 3; ++invoke) interpreter->Invoke();
  const ModelId model = interpreter->model();
  EXPECT_EQ(CountersOf(model, "", Phase::kInvoke, AccountKind::kArenaHead).live_bytes, 64'000);
  const Counters tensor = CountersOf(model, "Resize", Phase::kInvoke, AccountKind::kTensor);
  EXPECT_EQ(tensor.allocated_bytes, 3U * 1000);
  EXPECT_EQ(tensor.live_bytes, 1000);
  EXPECT_EQ(CountersOf(model, "Resize", Phase::kInvoke).allocated_bytes, 3 * 2 * sizeof(int));
}

TEST_F(InterpretersTest, ADelegateIsWrappedInTheSubgraphThatAsks) {
  const auto idle = Make();
  const auto delegated = Make();
  const void* idles_function = idle->subgraph().context.replace_nodes;
  delegated->ApplyDelegate({.kernel = kAllocating});
  delegated->Invoke();
  EXPECT_EQ(CountersOf(delegated->model(), "Delegate", Phase::kInit).live_bytes, 100);
  EXPECT_EQ(CountersOf(delegated->model(), "Delegate", Phase::kInvoke).allocated_bytes, 300U);
  EXPECT_EQ(idle->subgraph().context.replace_nodes, idles_function);
}

TEST_F(InterpretersTest, ADelegateThatNeverAsksForThePlanIsWrapped) {
  const auto interpreter = Make();
  interpreter->ApplyDelegate({.kernel = kAllocating, .name = "Blind", .asks_for_plan = false});
  interpreter->Invoke();
  EXPECT_EQ(CountersOf(interpreter->model(), "Blind", Phase::kInit).allocated_bytes, 100U);
  EXPECT_EQ(CountersOf(interpreter->model(), "Blind", Phase::kInvoke).allocated_bytes, 300U);
}

TEST_F(InterpretersTest, ADelegatesOwnPrepareIsItsInit) {
  const auto interpreter = Make();
  interpreter->ApplyDelegate({.kernel = kAllocating, .prepare = [] {
                                // As XNNPACK does: a list as long as the plan.
                                Free(RuntimeMalloc(3 * sizeof(int)));
                                Free(ApplicationMalloc(5000));
                              }});
  Free(ApplicationMalloc(70));
  EXPECT_EQ(CountersOf(interpreter->model(), "Delegate", Phase::kInit).allocated_bytes, 5100U);
}

TEST_F(InterpretersTest, AnOperatorIsNamedAndWrapped) {
  abi::Operator op{.custom_name = "Opaque", .callbacks = kAllocating, .node_index = -1};
  const auto interpreter = Make();
  interpreter->AddKernel({.builtin_code = abi::kCustom, .external = &op});
  ScriptedSubgraph& subgraph = interpreter->subgraph();
  op.callbacks.invoke(&subgraph.context, &subgraph.nodes.back().node);
  EXPECT_EQ(CountersOf(interpreter->model(), "Opaque", Phase::kInvoke).allocated_bytes, 300U);
}

TEST_F(InterpretersTest, TheStandInForAMissingOpKeepsItsInvoke) {
  alignas(8) static constexpr std::array<char, 12> kModelsString{7,   0,   0,   0,   'M', 'i',
                                                                 's', 's', 'i', 'n', 'g'};
  const auto interpreter = Make();
  for (const char* name : {kModelsString.data() + 4, kModelsString.data() + 8}) {
    interpreter->AddKernel({.callbacks = {.invoke = UseScratch<1>},
                            .builtin_code = abi::kCustom,
                            .custom_name = name});
  }
  const std::vector<ScriptedNode>& nodes = interpreter->subgraph().nodes;
  EXPECT_EQ(nodes[2].registration.callbacks.invoke, UseScratch<1>);
  EXPECT_NE(nodes[3].registration.callbacks.invoke, UseScratch<1>);
}

TEST_F(InterpretersTest, AnotherThreadMayAddTheNextNode) {
  const auto interpreter = Make();
  std::thread([&] {
    interpreter->AddNode(kAllocating, "Later");
    EndThread();
  }).join();
  interpreter->Invoke();
  EXPECT_EQ(CountersOf(interpreter->model(), "Later", Phase::kInit).allocated_bytes, 100U);
  EXPECT_EQ(CountersOf(interpreter->model(), "Later", Phase::kInvoke).allocated_bytes, 300U);
}

TEST_F(InterpretersTest, AnInitMayBuildAnInterpreterOfItsOwn) {
  const auto outer = Make();
  outer->AddNode({.init = [](abi::Context*, const char*, size_t) -> void* {
                   ScriptedInterpreter("inner").AddNode(kAllocating, "Inner");
                   Free(ApplicationMalloc(1'000'000));
                   return nullptr;
                 }},
                 "Outer");
  const uint64_t bytes = CountersOf(outer->model(), "Outer", Phase::kInit).allocated_bytes;
  EXPECT_GT(bytes, 1'000'000U);
  ScriptedInterpreter again("inner");
  again.AddNode(kAllocating, "Inner");
  EXPECT_EQ(CountersOf(again.model(), "Inner", Phase::kInit).allocated_bytes, 2U * 100);
}

TEST_F(InterpretersTest, ASubgraphWhoseDeleteIsNotSeenIsLetGoAndEnded) {
  auto interpreter = Make(true);
  const ModelId model = interpreter->model();
  const void* volatile stale_address = &interpreter->subgraph();
  interpreter->Prepare();
  const GraphHandle planning = g_classification.planning;
  interpreter.reset();
  {
    const Lock lock(g_graphs.mutex());
    EXPECT_EQ(g_graphs.Resolve(planning), nullptr);
    const auto stale_word = reinterpret_cast<uintptr_t>(stale_address);
    CallerWords words(&stale_word, 1);
    EXPECT_EQ(g_graphs.NextAmong(words), nullptr);
  }
  // Each could be an execution plan or an arena, and under ASan a look at the subgraph would show.
  for (const size_t bytes : {3 * sizeof(int), size_t{64'000}}) Free(RuntimeMalloc(bytes));
  EXPECT_EQ(CountersOf(model, "Op", Phase::kFree).allocations, 2U);
  interpreter = Make();
  EXPECT_EQ(CyclesOf(model).interpreters_created, 2U);
  EXPECT_EQ(CyclesOf(model).interpreters_ended, 1U);
}

TEST_F(InterpretersTest, AnotherThreadMayEndAnInterpreterThatWasJustPlanned) {
  auto interpreter = Make();
  const ModelId model = interpreter->model();
  interpreter->Prepare();
  void* undecided = RuntimeMalloc(64'000);
  std::thread([&] {
    interpreter.reset();
    EndThread();
  }).join();
  Free(undecided);
  EXPECT_EQ(CountersOf(model, "", Phase::kInvoke, AccountKind::kArenaHead).allocations, 0U);
  EXPECT_EQ(CyclesOf(model).interpreters_ended, 1U);
}

}  // namespace
}  // namespace tfmon::test
