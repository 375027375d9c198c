#include "hooks/profiler/profiler_hooks.h"

#include "hooks/graph/graph_registry.h"
#include "hooks/heap/observer.h"
#include "hooks/profiler/hook_blocks.h"
#include "hooks/profiler/hook_scopes.h"

namespace tfmon {
namespace {

using tsl::profiler::TraceMe;

// Runs a hook's work, unless the kernel route covers the caller's runtime and would count it twice.
template <class Work>
[[gnu::always_inline]] inline uintptr_t Handle(uintptr_t frame, const void* caller, Work work) {
  ThreadState& thread = g_thread;
  if (!HasStarted() || IsInsideTfmon(thread) || g_monitor.attach_mode == AttachMode::kOff ||
      IsAttachedCode(caller)) {
    return 0;
  }
  const InsideTfmon inside(thread);
  NoteActivity();
  NoteRoute(Route::kHooks);
  CatchUpOnThread(thread, frame);
  g_hook_blocks.ReadShapeOfNewTensor();
  return work(thread);
}

// Begin must allocate nothing, since an error skips End. So its token is just the scope's depth.
TraceMe* Token(uintptr_t depth) { return reinterpret_cast<TraceMe*>(depth); }

void End(ScopeKind kind, TraceMe* token) {
  if (token == nullptr) return;
  Handle(0, nullptr, [&](ThreadState& thread) {
    EndHookScope(thread, kind, reinterpret_cast<uintptr_t>(token));
    return 0;
  });
}

}  // namespace
}  // namespace tfmon

namespace tflite {

using namespace tfmon;

void OnTfLiteOpPrepare(const char* op_name, int subgraph, int node) {
  const uintptr_t frame = TFMON_FRAME();
  Handle(frame, __builtin_return_address(0), [&](ThreadState& thread) {
    return BeginHookOp(thread, Phase::kPrepare, op_name, subgraph, node, frame);
  });
}

TraceMe* OnTfLiteSubgraphInvoke(const char* subgraph_name, int subgraph) {
  const uintptr_t frame = TFMON_FRAME();
  return Token(Handle(frame, __builtin_return_address(0), [&](ThreadState& thread) {
    return BeginHookSubgraph(thread, subgraph_name, subgraph, frame);
  }));
}

void OnTfLiteSubgraphInvokeEnd(TraceMe* token) { End(ScopeKind::kHookGraph, token); }

TraceMe* OnTfLiteOpInvoke(const char* op_name, int subgraph, int node) {
  const uintptr_t frame = TFMON_FRAME();
  return Token(Handle(frame, __builtin_return_address(0), [&](ThreadState& thread) {
    return BeginHookOp(thread, Phase::kInvoke, op_name, subgraph, node, frame);
  }));
}

void OnTfLiteOpInvokeEnd(TraceMe* token) { End(ScopeKind::kHookOp, token); }

void OnTfLiteTensorAlloc(TfLiteTensor* tensor, size_t bytes) {
  if (tensor == nullptr) return;
  Handle(TFMON_FRAME(), __builtin_return_address(0), [&](ThreadState& thread) {
    g_hook_blocks.AddTensor(thread, *reinterpret_cast<const abi::Tensor*>(tensor), bytes);
    return 0;
  });
}

void OnTfLiteTensorDealloc(TfLiteTensor* tensor) {
  if (tensor == nullptr) return;
  Handle(TFMON_FRAME(), __builtin_return_address(0), [&](ThreadState& thread) {
    g_hook_blocks.RemoveTensor(thread, *reinterpret_cast<const abi::Tensor*>(tensor));
    return 0;
  });
}

void OnTfLiteArenaAlloc(int subgraph, int arena_id, size_t bytes) {
  Handle(TFMON_FRAME(), __builtin_return_address(0), [&](ThreadState& thread) {
    EndHookPrepare(thread);
    g_hook_blocks.AddArena(thread, subgraph, arena_id, bytes);
    return 0;
  });
}

void OnTfLiteArenaDealloc(int /*subgraph*/, int arena_id, size_t bytes) {
  Handle(TFMON_FRAME(), __builtin_return_address(0), [&](ThreadState& thread) {
    EndHookPrepare(thread);
    g_hook_blocks.RemoveArena(thread, arena_id, bytes);
    thread.is_free_announced = true;
    return 0;
  });
}

void PauseHeapMonitoring(bool pause) {
  ThreadState& thread = g_thread;
  // The runtime pauses so that its hooks can count a block. If they are not heard, malloc must.
  if (pause && IsAttachedCode(__builtin_return_address(0))) return;
  thread.recorder.Set(kThreadPaused, pause);
  thread.is_free_announced = false;
  if (pause && !Load(g_monitor.has_paused_a_thread)) Store(g_monitor.has_paused_a_thread, true);
}

void OnTfLiteInterpreterEnd() {
  ThreadState& thread = g_thread;
  if (!HasStarted() || IsInsideTfmon(thread) || IsAttachedCode(__builtin_return_address(0))) return;
  const InsideTfmon inside(thread);
  NoteActivity();
  CatchUpOnThread(thread, TFMON_FRAME());
  g_hook_blocks.ReadShapeOfNewTensor();
  EndHookPrepare(thread);
  // Where tfmon follows the subgraphs, they count the interpreters.
  if (Load(g_recorder.header().route) == Route::kHooks && !g_graphs.runtimes().HasHooked()) {
    const ModelId model = g_recorder.catalog.ModelOfHooks();
    CountInterpreter(thread, model, &Cycles::interpreters_created);
    CountInterpreter(thread, model, &Cycles::interpreters_ended);
  }
  g_monitor.listener.on_interpreter_end();
}

}  // namespace tflite

// The library binds its own functions to itself, so these are never the program's overrides.
extern "C" TFMON_EXPORT const TfmonHooks tfmon_hooks_v1 = {
    tflite::OnTfLiteOpPrepare,         tflite::OnTfLiteSubgraphInvoke,
    tflite::OnTfLiteSubgraphInvokeEnd, tflite::OnTfLiteOpInvoke,
    tflite::OnTfLiteOpInvokeEnd,       tflite::OnTfLiteTensorAlloc,
    tflite::OnTfLiteTensorDealloc,     tflite::OnTfLiteArenaAlloc,
    tflite::OnTfLiteArenaDealloc,      tflite::PauseHeapMonitoring,
    tflite::OnTfLiteInterpreterEnd};
