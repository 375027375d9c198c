#include "shim/alloc/runtime_imports.h"

#include <array>
#include <vector>

#include "hooks/attach/observer.h"
#include "hooks/attach/symbol_binding.h"
#include "hooks/graph/graph_registry.h"
#include "shim/alloc/allocation_calls.h"
#include "shim/heap/mangling.h"

namespace tfmon {
namespace {

// Nodes are added, and delegates applied, between invokes.
[[gnu::noinline]] void* MallocBetweenInvokes(size_t bytes, uintptr_t frame, const void* site) {
  const Call call{frame, site, Origin::kRuntimeMalloc};
  void* block = Allocate(bytes, call, [&] { return g_real.malloc(bytes); });
  AfterRuntimesMalloc(g_thread, block, bytes, call);
  return block;
}

void* Malloc(size_t bytes) {
  if (g_thread.open_invokes == 0) {
    return MallocBetweenInvokes(bytes, TFMON_FRAME(), __builtin_return_address(0));
  }
  // In an invoke nearly all are arrays of dims, from sites that have never made a tensor.
  const ThreadState& thread = g_thread;
  if (thread.recorder.IsQuick(bytes) && TFMON_FRAME() <= thread.stack_limit &&
      g_plain_sites.IsTrusted(__builtin_return_address(0), bytes)) [[likely]]
    return MallocQuickly<Origin::kRuntimeObject>(bytes);
  return MallocSlowly(bytes, TFMON_FRAME(), __builtin_return_address(0), Origin::kRuntimeMalloc);
}

void* Calloc(size_t count, size_t size) {
  return AllocateZeroed(count, size, TFMON_CALL(Origin::kRuntimeBuffer));
}

void* Realloc(void* block, size_t bytes) {
  return Reallocate(block, bytes, TFMON_CALL(Origin::kRuntimeMalloc));
}

void* AlignedAlloc(size_t alignment, size_t bytes) {
  return Allocate(bytes, TFMON_CALL(Origin::kRuntimeBuffer),
                  [&] { return g_real.aligned_alloc(alignment, bytes); });
}

int PosixMemalign(void** result, size_t alignment, size_t bytes) {
  return AllocateAligned(result, alignment, bytes, TFMON_CALL(Origin::kRuntimeBuffer));
}

// The functions that reach malloc by themselves: operator new, and a program's wrappers.
enum Callee : size_t {
  kNew,
  kNewArray,
  kNewOrNull,
  kNewArrayOrNull,
  kNewAligned,
  kMalloc,
  kCalloc,
  kRealloc,
  kAlignedAlloc,
  kPosixMemalign,
  kFree,
  kCalleeCount
};
constinit std::array<void*, kCalleeCount> g_callees{};

// malloc finds the mark and takes it off: after a throw it is gone too. Every callee's arguments
// are at most three words, and passing spare ones is harmless.
[[gnu::noinline]] void* CallMarked(uintptr_t first, uintptr_t second, uintptr_t third,
                                   Callee callee, const void* site, Origin origin) {
  const auto real = reinterpret_cast<void* (*)(uintptr_t, uintptr_t, uintptr_t)>(g_callees[callee]);
  ThreadState& thread = g_thread;
  const bool is_in_op =
      thread.depth != 0 && (!thread.innermost->IsInvoke() || IsInDeferredCall(thread));
  const bool is_like_anyones =
      callee < kMalloc && is_in_op && !MayBeTensorOrArena(thread, first, {0, site, origin});
  if (is_like_anyones || IsInsideTfmon(thread)) return real(first, second, third);
  g_marked_call = {0, site, origin};
  thread.recorder.Set(kCallMarked);
  void* block = real(first, second, third);
  thread.recorder.Clear(kCallMarked);
  return block;
}

template <Callee kCallee, Origin kOrigin>
void* Marked(uintptr_t first, uintptr_t second, uintptr_t third) {
  const void* site = __builtin_return_address(0);
  if (kCallee != kMalloc || g_thread.open_invokes != 0)
    return CallMarked(first, second, third, kCallee, site, kOrigin);
  void* block = CallMarked(first, second, third, kCallee, site, kOrigin);
  AfterRuntimesMalloc(g_thread, block, first, {TFMON_FRAME(), site, kOrigin});
  return block;
}

// A wrapper may keep the block, so the sign of a subgraph's end is taken before it.
void FreeToWrapper(void* block) {
  ThreadState& thread = g_thread;
  if (block != nullptr && IsRecording() && !IsInsideTfmon(thread) &&
      g_graphs.MayBeWatchedBeforeWrapper(block)) {
    const InsideTfmon inside(thread);
    g_graphs.OnFreeToWrapper(thread, block);
  }
  reinterpret_cast<void (*)(void*)>(g_callees[kFree])(block);
}

// These three stand in for the standard library's plain operator, which is malloc unless that
// fails.
[[gnu::noinline]] void* NewSlowly(size_t bytes, uintptr_t frame, const void* site) {
  const bool is_ordinary = bytes != 0 && bytes < kLargeRequestBytes;
  void* block = is_ordinary ? g_real.malloc(bytes) : nullptr;
  if (block == nullptr) return CallMarked(bytes, 0, 0, kNew, site, Origin::kRuntimeObject);
  return CountSlowly(block, bytes, frame, site, Origin::kRuntimeObject);
}

// The call was quick, so its frame and its site do not matter.
[[gnu::noinline, gnu::cold]] void* CountNewOrRetry(size_t bytes, void* block) {
  return block != nullptr ? CountSlowly(block, bytes, 0, nullptr, Origin::kRuntimeObject)
                          : NewSlowly(bytes, 0, nullptr);
}

[[gnu::noinline]] void* NewQuickly(size_t bytes) {
  void* block = RealMalloc(bytes);
  return CountQuickly(block, bytes, Origin::kRuntimeObject,
                      [&] { return CountNewOrRetry(bytes, block); });
}

[[gnu::noinline]] void* NewPlanCopy(size_t bytes, uintptr_t frame, const void* site) {
  void* block = NewSlowly(bytes, frame, site);
  LookAtRuntimesBlock(g_thread, block, bytes, {frame, site, Origin::kRuntimeObject});
  return block;
}

void* NewByMalloc(size_t bytes) {
  const bool is_quick = bytes != 0 && IsQuick(bytes, TFMON_CALL(Origin::kRuntimeObject));
  if (is_quick && g_thread.depth != 0) [[likely]]
    return NewQuickly(bytes);
  if (g_graphs.plan_sizes().MayBeSaved(bytes)) [[unlikely]]
    return NewPlanCopy(bytes, TFMON_FRAME(), __builtin_return_address(0));
  return is_quick ? NewQuickly(bytes)
                  : NewSlowly(bytes, TFMON_FRAME(), __builtin_return_address(0));
}

template <class Function>
const void* AddressOf(Function* function) {
  return reinterpret_cast<const void*>(function);
}

template <Callee kCallee, Origin kOrigin>
Redirect OfOperator(const char* symbol, const void* shortcut = nullptr) {
  return {symbol, AddressOf(Marked<kCallee, kOrigin>), &g_callees[kCallee], shortcut};
}

Redirect ToWrapper(Callee callee, const char* name, const void* replacement,
                   LoadedObjects objects) {
  g_callees[callee] = FirstDefinitionOf(name, objects);
  return {.name = name, .replacement = replacement, .wrapper = g_callees[callee]};
}

template <Callee kCallee, Origin kOrigin, class Function>
Redirect OfFunction(const char* name, Function* direct, LoadedObjects objects) {
  return g_monitor.is_malloc_wrapped
             ? ToWrapper(kCallee, name, AddressOf(Marked<kCallee, kOrigin>), objects)
             : Redirect{name, AddressOf(direct)};
}

}  // namespace

std::vector<Redirect> RuntimeImports(LoadedObjects objects) {
  const bool is_malloc_wrapped = g_monitor.is_malloc_wrapped;
  using enum Origin;
  std::vector<Redirect> redirects{
      OfFunction<kMalloc, kRuntimeMalloc>("malloc", Malloc, objects),
      OfFunction<kCalloc, kRuntimeBuffer>("calloc", Calloc, objects),
      OfFunction<kRealloc, kRuntimeMalloc>("realloc", Realloc, objects),
      OfFunction<kAlignedAlloc, kRuntimeBuffer>("aligned_alloc", AlignedAlloc, objects),
      OfFunction<kPosixMemalign, kRuntimeBuffer>("posix_memalign", PosixMemalign, objects),
      OfOperator<kNew, kRuntimeObject>("_Znw" TFMON_SIZE,
                                       is_malloc_wrapped ? nullptr : AddressOf(NewByMalloc)),
      OfOperator<kNewArray, kRuntimeBuffer>("_Zna" TFMON_SIZE),
      OfOperator<kNewOrNull, kRuntimeObject>("_Znw" TFMON_SIZE TFMON_NOTHROW),
      OfOperator<kNewArrayOrNull, kRuntimeBuffer>("_Zna" TFMON_SIZE TFMON_NOTHROW),
      OfOperator<kNewAligned, kRuntimeBuffer>("_Znw" TFMON_SIZE TFMON_ALIGNED),
  };
  if (is_malloc_wrapped)
    redirects.push_back(ToWrapper(kFree, "free", AddressOf(FreeToWrapper), objects));
  return redirects;
}

}  // namespace tfmon
