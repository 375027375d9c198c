#include "shim/alloc/real_allocator.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <type_traits>

#include "hooks/heap/thread_state.h"
#include "shim/alloc/early_calls.h"
#include "shim/alloc/fork.h"
#include "shim/alloc/next_symbol.h"
#include "shim/alloc/sanitizers.h"
#include "shim/alloc/thread_ends.h"
#include "shim/output/settings.h"

namespace tfmon {
namespace {

enum class Stage { kUntouched, kOpening, kOpen };
Stage g_stage = Stage::kUntouched;

// Before glibc 2.34 dlsym callocs, and copes with a refusal.
template <auto kFunction, class Result, class... Arguments>
Result StandIn(Arguments... arguments) {
  EnsureRecorderOpen();
  if (g_next.*kFunction != nullptr) return (g_next.*kFunction)(arguments...);
  if constexpr (std::is_same_v<Result, int>) {
    return ENOMEM;
  } else {
    return Result();
  }
}

bool g_was_reached = false;

template <auto kFunction, class Result, class... Arguments>
Result Noticing(Arguments... arguments) {
  if (IsInsideTfmon(g_thread)) g_was_reached = true;
  return (g_next.*kFunction)(arguments...);
}

// How far apart the allocator's blocks start, at least.
uint32_t GranuleShift() {
  if (!g_monitor.is_next_glibc) return sizeof(void*) == 8 ? 3 : 2;
  // The settings are read later, and may put the host on mimalloc.
  const char* choice = std::getenv("TFMON_ALLOCATOR");
  const bool stays_on_glibc =
      environ != nullptr && (choice == nullptr || strcasestr(choice, "mimalloc") == nullptr);
  return stays_on_glibc && sizeof(void*) == 8 ? 5 : 4;
}

template <class Function>
void FindProgramsOwn(Function& function, const char* name) {
  void* first = dlsym(RTLD_DEFAULT, name);
  if (!g_monitor.own_code.Contains(first)) function = reinterpret_cast<Function>(first);
}

// Every symbol is looked up now, while no other thread can hold the loader's lock. Later, dlsym
// would also wipe a message that the host has yet to get from dlerror.
void FindNextAllocator() {
  FindNext(g_next.free, "free");
  FindNext(g_next.malloc, "malloc");
  FindNext(g_next.calloc, "calloc");
  FindNext(g_next.realloc, "realloc");
  FindNext(g_next.posix_memalign, "posix_memalign");
  FindNext(g_next.aligned_alloc, "aligned_alloc");
  FindNext(g_next.memalign, "memalign");
  FindNext(g_next.valloc, "valloc");
  FindNext(g_next.pvalloc, "pvalloc");
  FindNext(g_next.malloc_usable_size, "malloc_usable_size");
  g_real = g_next;

  FindNext(g_next_calls.create_thread, "pthread_create");
  FindNext(g_next_calls.register_fork_handlers, "__register_atfork");
  FindNext(g_next_calls.close_library, "dlclose");
  FindNext(g_next_calls.finalize, "__cxa_finalize");
  g_only_forwards = HasSanitizer();
  if (g_only_forwards) return;

  g_monitor.own_code = ExtentAtStart(&g_stage);
  g_monitor.libc_code = ExtentAtStart(gnu_get_libc_version());
  g_monitor.is_next_glibc = g_monitor.libc_code.Contains(reinterpret_cast<void*>(g_next.malloc));
  if (!g_monitor.is_next_glibc)
    g_monitor.allocator_code = ExtentAtStart(reinterpret_cast<void*>(g_next.malloc));
  g_monitor.first_finalize = dlsym(RTLD_DEFAULT, "__cxa_finalize");
  FindProgramsOwn(g_programs.realloc, "realloc");
  // A wrapper of the sized form has already done what its free would.
  if (g_monitor.own_code.Contains(dlsym(RTLD_DEFAULT, "free_sized")))
    FindProgramsOwn(g_programs.free_for_sized, "free");
  g_only_forwards = IsRecordingSwitchedOff();
  if (g_only_forwards) return WatchForks();
  if (!OpenTablesOrPutOff(GranuleShift())) return;
  WatchThreadEnds();
  WatchForks();
}

}  // namespace

constinit AllocatorFunctions g_next{};
constinit bool g_only_forwards = false;
constinit NextCalls g_next_calls{};
constinit ProgramsFunctions g_programs{};
constinit AllocatorFunctions g_real = {
    StandIn<&AllocatorFunctions::malloc>,         StandIn<&AllocatorFunctions::free>,
    StandIn<&AllocatorFunctions::calloc>,         StandIn<&AllocatorFunctions::realloc>,
    StandIn<&AllocatorFunctions::posix_memalign>, StandIn<&AllocatorFunctions::aligned_alloc>,
    StandIn<&AllocatorFunctions::memalign>,       StandIn<&AllocatorFunctions::valloc>,
    StandIn<&AllocatorFunctions::pvalloc>,        StandIn<&AllocatorFunctions::malloc_usable_size>};

void EnsureRecorderOpen() {
  ThreadState& thread = g_thread;
  const Stage stage = Load(g_stage, __ATOMIC_ACQUIRE);
  if (stage == Stage::kOpen || (stage == Stage::kOpening && IsInsideTfmon(thread))) return;
  // No second thread can exist yet: making one allocates.
  Store(g_stage, Stage::kOpening);
  const InsideTfmon inside(thread);
  FindNextAllocator();
  Store(g_stage, Stage::kOpen, __ATOMIC_RELEASE);
}

bool SeesProgramsMalloc() {
  void* first = dlsym(RTLD_DEFAULT, "malloc");
  if (g_monitor.own_code.Contains(first)) return true;
  // It may be the program's stub for the import, or a wrapper that calls the next. So try it.
  const AllocatorFunctions before = g_real;
  Store(g_real.malloc, Noticing<&AllocatorFunctions::malloc>);
  Store(g_real.calloc, Noticing<&AllocatorFunctions::calloc>);
  Store(g_real.posix_memalign, Noticing<&AllocatorFunctions::posix_memalign>);
  Store(g_real.aligned_alloc, Noticing<&AllocatorFunctions::aligned_alloc>);
  Store(g_real.memalign, Noticing<&AllocatorFunctions::memalign>);
  void* block = reinterpret_cast<decltype(g_next.malloc)>(first)(1);
  g_real = before;
  reinterpret_cast<decltype(g_next.free)>(dlsym(RTLD_DEFAULT, "free"))(block);
  return g_was_reached;
}

}  // namespace tfmon
