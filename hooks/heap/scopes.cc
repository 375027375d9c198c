#include "hooks/heap/scopes.h"

#include <utility>

#include "hooks/heap/huge_blocks.h"

namespace tfmon {
namespace {

constexpr uint64_t kBriefNanoseconds = 5000;

}  // namespace

void AllocateScopes(ThreadState& thread) {
  const InsideTfmon inside(thread);
  EnsureRegistered(thread);
  thread.scopes = new Scope[kMaxScopeDepth];
}

// The scope of the call's subgraph is still the innermost.
void StopDeferring(ThreadState& thread) {
  const bool is_running = IsInDeferredCall(thread);
  const DeferredCall& call = *std::exchange(thread.deferred, &kNoDeferredCall);
  if (!is_running) return;
  thread.may_have_allocated = call.running.tags[0] != 0;
  PushUncounted(thread, {.owner = call.owner,
                         .id = call.running.owner,
                         .kind = ScopeKind::kKernel,
                         .stack_limit = thread.stack_limit - call.stack_bytes,
                         .workers = thread.innermost->workers,
                         .subject = thread.innermost->subject,
                         .detail = Load(call.detail)});
}

OwnerId PayerAt(const ThreadState& thread, const Call& call) {
  const DeferredCall& deferred = *thread.deferred;
  if (IsInDeferredCall(thread) && call.frame <= thread.stack_limit - deferred.stack_bytes) {
    return deferred.running.owner;
  }
  uint16_t depth = thread.depth;
  while (depth != 0 && call.frame > thread.scopes[depth - 1].stack_limit) --depth;
  return PayerOf(thread, depth != 0 ? &thread.scopes[depth - 1] : nullptr,
                 call.origin != Origin::kAnyone);
}

void ReleaseScopes(ThreadState& thread) {
  PopScopesTo(thread, 0);
  delete[] thread.scopes;
  thread.scopes = nullptr;
}

void BeginSpan(ThreadState& thread, Scope& scope) {
  if (g_recorder.IsPaused()) return;
  const InsideTfmon inside(thread);
  const OwnerRecord& owner = *scope.owner;
  Event event{.subject = scope.id, .thread = thread.recorder.thread_id()};
  if (scope.kind == ScopeKind::kNamed) {
    event.type = EventType::kScope;
  } else if (scope.IsInvoke()) {
    event.type = EventType::kSubgraph;
    event.metadata1 = owner.subgraph;
  } else {
    event.type = SpanOf(owner.phase);
    event.metadata1 = owner.node;
    event.metadata2 = owner.subgraph;
  }
  scope.span = g_recorder.events.BeginEvent(event);
}

void EndSpan(ThreadState& thread, const Scope& scope) {
  const int64_t ticks = g_recorder.events.EndEvent(scope.span);
  const bool is_brief =
      scope.kind != ScopeKind::kNamed && g_recorder.event_min_bytes != 0 &&
      static_cast<uint64_t>(ticks) < g_recorder.clock.RoughTicks(kBriefNanoseconds);
  Store(scope.owner->is_brief, is_brief ? 1 : 0);
  // The curves of tensors and arenas follow the ops that the timeline shows. The heap's takes steps
  // that are larger than a thread's allowance.
  if (!thread.recorder.HasUnpublishedTensors()) return;
  const InsideTfmon inside(thread);
  thread.recorder.Publish(g_recorder);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the exchange writes to it.
void CountInvoke(ThreadState& thread, ModelId model, bool* is_uncounted) {
  const bool is_due = is_uncounted == nullptr ||
                      __atomic_exchange_n(is_uncounted, false, __ATOMIC_RELAXED) || !DoOpsYield();
  const bool is_outermost = thread.open_invokes == 0;
  const InsideTfmon inside(thread);
  const auto count = [&](Cycles& cycles, ModelId whose) {
    if (!is_due) return;
    Store(cycles.invokes, cycles.invokes + 1);
    if (thread.recorder.is_steady()) ++cycles.steady_invokes;
    g_recorder.histories.OnInvokeEnded(whose, thread.recorder.is_steady(), IsPaused(thread));
  };
  thread.recorder.PublishAnd(g_recorder, [&] {
    if (model != kNoModel) count(g_recorder.storage.model(model).cycles, model);
    if (is_outermost) count(g_recorder.header().cycles, kNoModel);
    if (is_outermost && is_due && g_measures.AreOn()) g_measures.OnInvokeEnded();
  });
  if (!is_outermost) return;
  thread.recorder.SetSteady(g_recorder, false);
  ProbeAfterInvoke(Load(g_recorder.header().cycles.invokes));
  g_monitor.listener.on_moment(Moment::kInvokeEnded);
}

void CountInterpreter(ThreadState& thread, ModelId model, uint64_t Cycles::* counter) {
  thread.recorder.PublishAnd(g_recorder, [&] {
    Store(g_recorder.header().cycles.*counter, g_recorder.header().cycles.*counter + 1);
    const bool is_load = counter == &Cycles::interpreters_created;
    g_recorder.histories.OnLoadOrUnload(kNoModel, is_load, IsPaused(thread));
    if (model == kNoModel) return;
    ++(g_recorder.storage.model(model).cycles.*counter);
    g_recorder.histories.OnLoadOrUnload(model, is_load, IsPaused(thread));
  });
}

void PopScopesTo(ThreadState& thread, uint16_t depth) {
  while (thread.depth > depth) PopScope(thread);
}

void PopScopesAbove(ThreadState& thread, uintptr_t frame) {
  while (frame > thread.stack_limit) PopScope(thread);
}

}  // namespace tfmon
