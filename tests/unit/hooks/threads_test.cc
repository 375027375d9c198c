// Scripted interpreters, hooks and mappings on several threads at once, chiefly for TSan.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <array>
#include <functional>
#include <thread>
#include <vector>

#include "hooks/graph/graph_registry.h"
#include "hooks/heap/mappings.h"
#include "hooks/profiler/profiler_hooks.h"
#include "tests/unit/hooks/monitored_process.h"
#include "tests/unit/hooks/scripted_interpreter.h"

// A log may be written at any interpreter's end. Its reader copies live tables without their
// writers' locks, as the command does from outside, and checks the copies.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
  return "race:report/read/";
}

namespace tfmon::test {
namespace {

constexpr size_t kThreads = 4;
constexpr size_t kRounds = 50;

void RunThreads(const std::function<void(int thread)>& round) {
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (size_t index = 0; index < kThreads; ++index) {
    threads.emplace_back([&, index] {
      for (size_t count = 0; count < kRounds; ++count) round(static_cast<int>(index));
      EndThread();
    });
  }
  for (std::thread& thread : threads) thread.join();
}

int AllocateAndMap(abi::Context* context, abi::Node* /*node*/) {
  Free(ApplicationMalloc(300));
  ScriptedInterpreter::ResizeOutput(context, 250);
  void* page = mmap(nullptr, PageBytes(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  OnMapped(page, {PageBytes(), PROT_READ, MAP_ANONYMOUS, -1, 0}, {});
  OnUnmapping(page, PageBytes());
  munmap(page, PageBytes());
  return abi::kOk;
}

TEST(ThreadsTest, InterpretersOfOneModelComeAndGo) {
  StartMonitoring();
  ScriptedInterpreter lasting("threads");
  lasting.AddNode({.invoke = AllocateAndMap});
  RunThreads([](int thread) {
    ScriptedInterpreter interpreter("threads", thread == 0);
    interpreter.AddNode({.invoke = AllocateAndMap});
    interpreter.Prepare();
    interpreter.AllocateArena(10'000);
    interpreter.Invoke();
    interpreter.Invoke();
  });
  const ModelId model = lasting.model();
  constexpr size_t kInvokes = 2 * kThreads * kRounds;
  EXPECT_EQ(CyclesOf(model).invokes, kInvokes);
  EXPECT_EQ(CyclesOf(model).interpreters_ended, kThreads * kRounds);
  const auto of_op = [&](AccountKind kind) {
    return CountersOf(model, "Op", Phase::kInvoke, kind);
  };
  EXPECT_EQ(of_op(AccountKind::kHeap).allocated_bytes, kInvokes * (300 + 2 * sizeof(int)));
  EXPECT_EQ(of_op(AccountKind::kTensor).allocated_bytes, kInvokes * 1000);
  EXPECT_EQ(of_op(AccountKind::kTensor).live_bytes, 0);
  EXPECT_EQ(of_op(AccountKind::kAnonymousMapping).frees, kInvokes);
  EXPECT_EQ(CountersOf(model, "", Phase::kInvoke, AccountKind::kArenaHead).frees,
            kThreads * kRounds);
}

// Deeper than its caller, as a runtime is.
[[gnu::noinline]] void InvokeThroughHooks(int arena) {
  std::array<float, 100> data{};
  abi::Tensor tensor{.data = data.data(),
                     .allocation_type = abi::kDynamic,
                     .bytes = sizeof data,
                     .name = "hooked"};
  tflite::OnTfLiteArenaAlloc(7, arena, 5000);
  auto* subgraph = tflite::OnTfLiteSubgraphInvoke("main", 7);
  auto* op = tflite::OnTfLiteOpInvoke("HOOKED", 7, 0);
  Free(ApplicationMalloc(30));
  tflite::OnTfLiteTensorAlloc(reinterpret_cast<TfLiteTensor*>(&tensor), sizeof data);
  tflite::OnTfLiteOpInvokeEnd(op);
  tflite::OnTfLiteSubgraphInvokeEnd(subgraph);
  tflite::OnTfLiteTensorDealloc(reinterpret_cast<TfLiteTensor*>(&tensor));
  tflite::OnTfLiteArenaDealloc(7, arena, 5000);
}

TEST(ThreadsTest, AnInstrumentedRuntimeReportsFromAllOfThem) {
  StartMonitoring();
  // The test's code passes for the scripted runtime's, whose hooks would be ignored.
  Runtime& scripted =
      *g_graphs.runtimes().Find(reinterpret_cast<void*>(ScriptedInterpreter::ResizeOutput));
  scripted.has_layout = false;
  RunThreads(InvokeThroughHooks);
  scripted.has_layout = true;
  const ModelId model = g_recorder.catalog.ModelOfHooks();
  constexpr size_t kInvokes = kThreads * kRounds;
  EXPECT_EQ(CountersOf(model, "HOOKED", Phase::kInvoke).allocated_bytes, kInvokes * 30);
  EXPECT_EQ(CountersOf(model, "HOOKED", Phase::kInvoke, AccountKind::kTensor).frees, kInvokes);
  EXPECT_EQ(CountersOf(model, "main", Phase::kInvoke, AccountKind::kArena).frees, kInvokes);
}

}  // namespace
}  // namespace tfmon::test
