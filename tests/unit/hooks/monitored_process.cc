#include "tests/unit/hooks/monitored_process.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "hooks/attach/observer.h"
#include "hooks/graph/graph_registry.h"
#include "shim/alloc/allocation_calls.h"
#include "shim/alloc/runtime_imports.h"
#include "shim/output/messages.h"
#include "shim/output/results.h"
#include "shim/rss/sampler.h"
#include "tests/unit/hooks/scripted_interpreter.h"

namespace tfmon::test {
namespace {

const void* g_runtime_malloc = nullptr;

std::filesystem::path OutputFolder() {
  return std::filesystem::temp_directory_path() / ("tfmon_test." + std::to_string(getpid()));
}

void OpenOutput() {
  const InsideTfmon inside(g_thread);
  OpenMessages(LogLevel::kOff);
  OpenResults({.output = OutputFolder(), .live_folder = ""}, "test");
  StartWritingResults();
  std::atexit([] { std::filesystem::remove_all(OutputFolder()); });
}

void Start() {
  g_real = g_next = {.malloc = std::malloc, .free = std::free};
  ASSERT_TRUE(g_recorder.Open(3));
  g_recorder.event_min_bytes = 8192;
  ASSERT_TRUE(
      g_recorder.events.Open(g_recorder.storage, g_recorder.clock, 1024, WhenFull::kOverwrite));
  g_recorder.AllowQuickPaths(UINT64_MAX);
  OpenOutput();
  g_monitor.listener = {
      .on_moment = [](Moment moment) { g_sampler.OnMoment(moment); },
      .on_mapping_change = [](size_t bytes) { g_sampler.OnMappingChange(bytes); },
      .on_shared_mapping = [](size_t bytes, int file) { g_sampler.OnSharedMapping(bytes, file); },
      .on_interpreter_end = WriteLogsSoon,
      .on_trouble = [] {}};
  ObserveHeap();
  g_monitor.has_started = g_monitor.is_active = true;
  g_runtime_malloc = RuntimeImports({}).front().replacement;

  // The scripted runtime is no library with imports to redirect, so it is told what that would
  // show.
  ScriptedInterpreter first("first");
  {
    const Lock lock(g_graphs.mutex());
    g_graphs.Expect(&first.subgraph());
  }
  first.AddNode({});
  Runtime* runtime = g_graphs.runtimes().Find(first.subgraph().context.resize_tensor);
  ASSERT_TRUE(runtime != nullptr && runtime->has_layout);
  runtime->code = ExtentAtStart(runtime->key);
  runtime->is_redirected = runtime->is_malloc_known = true;
  StopLookingForNodes();
}

}  // namespace

void StartMonitoring() {
  if (!IsRecording()) Start();
}

void* ApplicationMalloc(size_t bytes) {
  return Allocate(bytes, TFMON_CALL(), [&] { return g_real.malloc(bytes); });
}

void* RuntimeMalloc(size_t bytes) {
  return reinterpret_cast<void* (*)(size_t)>(const_cast<void*>(g_runtime_malloc))(bytes);
}

void Free(void* block) { FreeBlock(block); }

void EndThread() { OnThreadEnd(); }

ModelId ScriptedInterpreter::model() const {
  return g_graphs.Find(g_thread, &subgraph_->context)->interpreter->model->id;
}

Counters CountersOf(ModelId model, std::string_view name, Phase phase, AccountKind kind) {
  const InsideTfmon inside(g_thread);
  const Storage& storage = g_recorder.storage;
  Counters sum{};
  g_thread.recorder.PublishAnd(g_recorder, [&] {
    for (AccountId id = 1; id < storage.Count(Table::kAccounts); ++id) {
      const Account& account = storage.account(id);
      const OwnerRecord& owner = storage.owner(account.owner);
      if (account.kind != kind || owner.model != model || owner.phase != phase ||
          storage.Blob(owner.name) != name)
        continue;
      sum.allocations += account.counters.allocations;
      sum.frees += account.counters.frees;
      sum.allocated_bytes += account.counters.allocated_bytes;
      sum.live_bytes += account.counters.live_bytes;
      sum.steady_allocations += account.counters.steady_allocations;
    }
  });
  return sum;
}

Cycles CyclesOf(ModelId model) {
  const Lock lock(g_recorder.ledger);
  return g_recorder.storage.model(model).cycles;
}

}  // namespace tfmon::test
