#include "shim/alloc/applied_allocator.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "hooks/apply/large_blocks.h"
#include "hooks/apply/loads.h"
#include "hooks/attach/symbol_binding.h"
#include "hooks/attach/unrecorded_loads.h"
#include "report/engine.h"
#include "shim/alloc/allocation_calls.h"
#include "shim/output/messages.h"

namespace tfmon {
namespace {

// glibc maps no smaller block singly, unless it is tuned to.
constexpr size_t kLeastMappedBytes = 128 << 10;

constinit decltype(Listener::on_interpreter_end) g_on_interpreter_end = nullptr;

[[gnu::always_inline]] inline void* ServeIfLoading(size_t bytes, bool is_aligned) {
  AbandonLoadIfLeft(TFMON_FRAME());
  return bytes >= kLeastBackedBytes && g_load.stage != DelegateLoad::kNone
             ? ServeDuringLoad(bytes, is_aligned)
             : nullptr;
}

// Any large block may come to hold a model.
[[gnu::noinline]] void NoteLargeBlock(void* block) {
  if ((g_monitor.applied_keys & kFileBackedWeights) == 0 || IsInsideTfmon(g_thread)) return;
  const InsideTfmon inside(g_thread, InsideTfmon::kLeavesScopes);
  NoteIfMappedSingly(block, g_next.malloc_usable_size(block));
}

[[gnu::always_inline]] inline void* FromGlibc(void* block, size_t bytes) {
  if (block == nullptr) [[unlikely]] {
    if (bytes != 0) AbandonLoad();
  } else if (bytes >= kLeastMappedBytes) [[unlikely]] {
    NoteLargeBlock(block);
  }
  return block;
}

// Under the mark, the call is the C library's own, as in a fork, and never for a block of tfmon's.
[[gnu::always_inline]] inline bool MayBeKnown(const void* block) {
  return g_large_blocks->MayHave(reinterpret_cast<uintptr_t>(block)) && !IsInsideTfmon(g_thread);
}

size_t BackableBytesOf(const void* block) {
  if (!MayBeKnown(block)) return 0;
  const InsideTfmon inside(g_thread, InsideTfmon::kLeavesScopes);
  return BytesOfBackableBlock(block);
}

[[gnu::always_inline]] inline bool ReleaseIfKnown(void* block) {
  if (!MayBeKnown(block)) [[likely]]
    return false;
  const InsideTfmon inside(g_thread, InsideTfmon::kLeavesScopes);
  return ReleaseBlock(block);
}

void* AppliedMalloc(size_t bytes) {
  void* served = ServeIfLoading(bytes, false);
  return served != nullptr ? served : FromGlibc(g_next.malloc(bytes), bytes);
}

void AppliedFree(void* block) {
  AbandonLoadIfLeft(TFMON_FRAME());
  if (!ReleaseIfKnown(block)) g_next.free(block);
}

// The exports reach these two by tail calls, so the return address is the host's.
void* WatchedMalloc(size_t bytes) {
  void* block = AppliedMalloc(bytes);
  if (block != nullptr) WatchMalloc(block, bytes, TFMON_CALL());
  return block;
}

void WatchedFree(void* block) {
  WatchFree(block);
  AppliedFree(block);
}

void* AppliedCalloc(size_t count, size_t size) {
  return FromGlibc(g_next.calloc(count, size), count * size);
}

void* AppliedRealloc(void* block, size_t bytes) {
  const size_t backable_bytes = BackableBytesOf(block);
  if (backable_bytes == 0) {
    ReleaseIfKnown(block);
    return FromGlibc(g_next.realloc(block, bytes), bytes);
  }
  return MoveBlock<AppliedMalloc, AppliedFree>(block, backable_bytes, bytes);
}

void* ServeAligned(size_t alignment, size_t bytes) {
  return IsUsualAlignment(alignment) ? ServeIfLoading(bytes, true) : nullptr;
}

int AppliedPosixMemalign(void** result, size_t alignment, size_t bytes) {
  if (void* served = ServeAligned(alignment, bytes)) {
    *result = served;
    return 0;
  }
  const int error = g_next.posix_memalign(result, alignment, bytes);
  FromGlibc(error == 0 ? *result : nullptr, bytes);
  return error;
}

template <auto kFunction>
void* AppliedAligned(size_t alignment, size_t bytes) {
  void* served = ServeAligned(alignment, bytes);
  return served != nullptr ? served : FromGlibc((g_next.*kFunction)(alignment, bytes), bytes);
}

size_t AppliedUsableSize(void* block) {
  const size_t backable_bytes = BackableBytesOf(block);
  return backable_bytes != 0 ? backable_bytes : g_next.malloc_usable_size(block);
}

// Whatever takes a block must be ready before anything gives one.
void InstallLayer(bool is_watched) {
  Store(g_real.free, is_watched ? WatchedFree : AppliedFree);
  Store(g_real.malloc_usable_size, AppliedUsableSize);
  Store(g_real.realloc, AppliedRealloc, __ATOMIC_SEQ_CST);
  Store(g_real.malloc, is_watched ? WatchedMalloc : AppliedMalloc, __ATOMIC_SEQ_CST);
  Store(g_real.calloc, AppliedCalloc);
  Store(g_real.posix_memalign, AppliedPosixMemalign);
  Store(g_real.aligned_alloc, AppliedAligned<&AllocatorFunctions::aligned_alloc>);
  Store(g_real.memalign, AppliedAligned<&AllocatorFunctions::memalign>);
}

// With recording, the report has this note.
void TellIfNoXnnpack() {
  if (IsInsideTfmon(g_thread) || !HasSeenSubgraph() || HasSeenXnnpack()) return;
  const InsideTfmon inside(g_thread);
  NoteObstacle(Obstacle::kNoXnnpack);
}

}  // namespace

void StartApplying(const Settings& settings, LoadedObjects objects) {
  g_monitor.listener.on_obstacle = [](Obstacle obstacle, int error) {
    Say(LogLevel::kWarning, report::TextOf(obstacle, error));
  };
  ApplyKeys keys = settings.applied_keys;
  if (IsRecording()) g_recorder.catalog.FindFact(FactKey::kAppliedKeys)->value.Set(keys);
  // Another allocator's free would not know a block of tfmon's, and glibc's alone can be trimmed.
  if (!g_monitor.is_next_glibc || g_real.malloc != g_next.malloc || IsMallocWrapped(objects)) {
    return NoteObstacle(Obstacle::kUnknownAllocator);
  }
  if ((keys & kFileBackedWeights) != 0 && settings.cache_folder.empty()) {
    NoteObstacle(Obstacle::kNoCacheGiven);
    keys &= ~kFileBackedWeights;
  }
  if (keys == 0) return;
  OpenLoads(keys, report::OutputFolderOf(settings.cache_folder), settings.cache_limit_bytes);
  if (IsRecording()) {
    g_on_interpreter_end = std::exchange(g_monitor.listener.on_interpreter_end, [] {
      g_on_interpreter_end();
      TrimIfAsked();
    });
  } else {
    OpenUnrecordedLoads();
    if (keys != kTrimAllocator) std::atexit(TellIfNoXnnpack);
  }
  InstallLayer(!IsRecording());
}

}  // namespace tfmon
