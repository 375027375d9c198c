#include "shim/alloc/early_calls.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <span>

#include "buffer/file/run.h"
#include "buffer/history/footprints.h"
#include "buffer/os/process_size.h"
#include "hooks/heap/thread_state.h"
#include "hooks/tflite/subgraph_search.h"
#include "shim/alloc/allocator_functions.h"

// glibc has this from 2.32 on, and clears it before it allocates for a second thread.
extern "C" [[gnu::weak, gnu::visibility("default")]] char __libc_single_threaded;

namespace tfmon {
namespace {

struct EarlyCall {
  void* block;
  uint32_t bytes;
  bool is_free;
  bool is_live;
};

struct EarlyLog {
  bool is_on;
  uint32_t granule_shift;
  pid_t pid;
  Clock::Origin origin;
  uint32_t count;
  uint32_t live_blocks;  // The log keeps room for the free of each.
  std::array<EarlyCall, 200> calls;
};
constinit EarlyLog g_early{};

bool IsSingleThreaded() {
  return &__libc_single_threaded != nullptr && __libc_single_threaded != 0;
}

bool IsDescendant() {
  const char* text = environ != nullptr ? secure_getenv(kRunVariable) : nullptr;
  const std::optional<RunIdentity> run = text != nullptr ? RunIdentity::Parse(text) : std::nullopt;
  g_early.pid = run ? getpid() : 0;
  return run && run->root_pid != static_cast<uint32_t>(g_early.pid);
}

// A runtime is recognised by a larger block than these.
bool TryLogAllocation(void* block, size_t bytes) {
  const InsideTfmon inside(g_thread);
  if (!g_early.is_on || block == nullptr || bytes >= kTensorReserveBytes || !IsSingleThreaded() ||
      g_early.count + g_early.live_blocks + 2 > g_early.calls.size())
    return false;
  g_early.calls[g_early.count++] = {block, static_cast<uint32_t>(bytes), false, true};
  ++g_early.live_blocks;
  return true;
}

// If the tables open here, the exported function goes on to count the block.
void* LogAllocation(void* block, size_t bytes) {
  if (!IsInsideTfmon(g_thread) && !TryLogAllocation(block, bytes)) NeedTables();
  return block;
}

void LogFree(void* block) {
  if (IsInsideTfmon(g_thread)) return;
  const InsideTfmon inside(g_thread);
  for (uint32_t index = g_early.is_on ? g_early.count : 0; index-- != 0;) {
    EarlyCall& call = g_early.calls[index];
    if (call.block != block || !call.is_live) continue;
    call.is_live = false;
    --g_early.live_blocks;
    g_early.calls[g_early.count++] = {block, call.bytes, true, false};
    return;
  }
}

template <auto kFunction, class Result, class... Arguments>
Result WithTables(Arguments... arguments) {
  NeedTables();
  return (g_next.*kFunction)(arguments...);
}

void BeginLog(uint32_t granule_shift) {
  g_early.is_on = true;
  g_early.granule_shift = granule_shift;
  g_early.origin = Clock::Origin::Now();
  g_real.malloc = [](size_t bytes) { return LogAllocation(g_next.malloc(bytes), bytes); };
  g_real.calloc = [](size_t count, size_t size) {
    return LogAllocation(g_next.calloc(count, size), count * size);
  };
  g_real.free = [](void* block) {
    LogFree(block);
    g_next.free(block);
  };
  g_real.realloc = [](void* block, size_t bytes) {
    void* moved = g_next.realloc(block, bytes);
    if (moved != nullptr || bytes == 0) LogFree(block);
    return moved != nullptr || bytes != 0 ? LogAllocation(moved, bytes) : nullptr;
  };
  g_real.posix_memalign = WithTables<&AllocatorFunctions::posix_memalign>;
  g_real.aligned_alloc = WithTables<&AllocatorFunctions::aligned_alloc>;
  g_real.memalign = WithTables<&AllocatorFunctions::memalign>;
  g_real.valloc = WithTables<&AllocatorFunctions::valloc>;
  g_real.pvalloc = WithTables<&AllocatorFunctions::pvalloc>;
}

}  // namespace

bool OpenTablesOrPutOff(uint32_t granule_shift) {
  if (!g_monitor.is_next_glibc || !IsSingleThreaded() || !IsDescendant())
    return g_recorder.Open(granule_shift);
  BeginLog(granule_shift);
  return true;
}

bool AreTablesPutOff() { return g_early.is_on; }

bool OpenPutOffTables() {
  if (!g_early.is_on || getpid() != g_early.pid) return IsRecording();
  g_early.is_on = false;
  g_real = g_next;
  if (!g_recorder.Open(g_early.granule_shift)) return false;
  g_recorder.clock.Backdate(g_recorder.header(), g_early.origin);
  ThreadState& thread = g_thread;
  if (g_early.count != 0) EnsureRegistered(thread);
  for (const EarlyCall& call : std::span(g_early.calls).first(g_early.count)) {
    if (!call.is_free) {
      thread.recorder.Add(g_recorder, call.block, {kApplicationAccount, call.bytes});
    } else if (const Block taken = g_recorder.blocks.Take(call.block); taken.account != 0) {
      thread.recorder.Remove(g_recorder, call.block, taken);
    }
  }
  return true;
}

void NeedTables() {
  if (!g_early.is_on || IsInsideTfmon(g_thread) || HasStarted()) return;
  const InsideTfmon inside(g_thread);
  OpenPutOffTables();
}

bool IsPutOffProcessWorthACapture() {
  const ProcessSize size = ReadProcessSize();
  return IsWorthACapture(size.anonymous_bytes + size.swapped_bytes,
                         MonotonicNanoseconds() - g_early.origin.nanoseconds);
}

}  // namespace tfmon
