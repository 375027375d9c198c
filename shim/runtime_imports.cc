#include "shim/runtime_imports.h"

#include <array>

#include "hooks/attach/delegates.h"
#include "shim/allocation_calls.h"
#include "shim/mangling.h"

namespace tfmon {
namespace {

// Inside an op the owner is known, and unless an arena may come, any block but malloc's is plain.
[[gnu::always_inline]] inline bool IsPlain(const ThreadState& thread) {
  return thread.depth != 0 && thread.recognition.planning == nullptr;
}

[[gnu::always_inline]] inline Origin OtherOrigin() {
  return IsPlain(g_thread) ? Origin::kAnyone : Origin::kRuntimeOther;
}

void* Malloc(size_t bytes) {
  ThreadState& thread = g_thread;
  if (thread.open_invokes == 0 && !thread.is_busy && IsRecording()) WatchForDelegate(thread, bytes);
  return Allocate(bytes, TFMON_CALL(Origin::kRuntimeMalloc), [&] { return g_real.malloc(bytes); });
}

void* Calloc(size_t count, size_t size) {
  return AllocateZeroed(count, size, TFMON_CALL(OtherOrigin()));
}

void* Realloc(void* block, size_t bytes) {
  return Reallocate(block, bytes, TFMON_CALL(Origin::kRuntimeMalloc));
}

void* AlignedAlloc(size_t alignment, size_t bytes) {
  return Allocate(bytes, TFMON_CALL(OtherOrigin()),
                  [&] { return g_real.aligned_alloc(alignment, bytes); });
}

int PosixMemalign(void** result, size_t alignment, size_t bytes) {
  return AllocateAligned(result, alignment, bytes, TFMON_CALL(OtherOrigin()));
}

constinit std::array<void*, 5> g_operators{};

// The real operator calls malloc, which finds the mark and takes it off: after a throw it is gone
// too.
template <size_t kForm>
void* New(uintptr_t bytes, uintptr_t second) {
  const auto real = reinterpret_cast<void* (*)(uintptr_t, uintptr_t)>(g_operators[kForm]);
  ThreadState& thread = g_thread;
  if (IsPlain(thread) || thread.is_busy) return real(bytes, second);
  thread.recorder.CloseQuickPath();
  thread.new_site = __builtin_return_address(0);
  thread.is_in_runtime_new = true;
  void* block = real(bytes, second);
  thread.is_in_runtime_new = false;
  return block;
}

template <class Function>
const void* AddressOf(Function* function) {
  return reinterpret_cast<const void*>(function);
}

}  // namespace

std::span<const Redirect> RuntimeImports() {
  static constinit std::array<Redirect, 10> redirects{};
  redirects = {{
      {"malloc", AddressOf(Malloc), nullptr},
      {"calloc", AddressOf(Calloc), nullptr},
      {"realloc", AddressOf(Realloc), nullptr},
      {"aligned_alloc", AddressOf(AlignedAlloc), nullptr},
      {"posix_memalign", AddressOf(PosixMemalign), nullptr},
      {"_Znw" TFMON_SIZE, AddressOf(New<0>), &g_operators[0]},
      {"_Zna" TFMON_SIZE, AddressOf(New<1>), &g_operators[1]},
      {"_Znw" TFMON_SIZE "RKSt9nothrow_t", AddressOf(New<2>), &g_operators[2]},
      {"_Zna" TFMON_SIZE "RKSt9nothrow_t", AddressOf(New<3>), &g_operators[3]},
      {"_Znw" TFMON_SIZE "St11align_val_t", AddressOf(New<4>), &g_operators[4]},
  }};
  return redirects;
}

}  // namespace tfmon
