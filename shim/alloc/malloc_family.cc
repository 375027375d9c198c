// The C allocation functions that the library exports.
#include <malloc.h>

#include <cstdlib>

#include "hooks/tflite/subgraph_search.h"
#include "shim/alloc/allocation_calls.h"
#include "shim/alloc/early_calls.h"
#include "shim/alloc/link_maps.h"

namespace tfmon {
namespace {

[[gnu::noinline]] void* AllocateLinkMap(size_t bytes, const Call& call) {
  NeedTables();
  void* block = AllocateZeroed(bytes, 1, call);
  NoteLinkMap(g_thread, block);
  return block;
}

// The size is only a hint, so any allocator's free will do.
void FreeSized(void* block) {
  if (g_programs.free_for_sized != nullptr) return g_programs.free_for_sized(block);
  FreeBlock(block);
}

}  // namespace
}  // namespace tfmon

using tfmon::Allocate;
using tfmon::g_real;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names.
extern "C" {

TFMON_EXPORT void* malloc(size_t bytes) noexcept {
  using namespace tfmon;
  if (IsQuick(bytes, TFMON_CALL())) [[likely]]
    return MallocQuickly<Origin::kAnyone>(bytes);
  // An interpreter that is built during a pause is followed all the same.
  if (bytes < kTensorReserveBytes) [[likely]] {
    const ThreadRecorder& recorder = g_thread.recorder;
    if (recorder.Has(kProcessPaused) && LoadInPlace(g_recorder.header().is_paused) != 0) [[likely]]
      return g_real.malloc(bytes);
    if (recorder.Has(kThreadPaused)) return g_real.malloc(bytes);
  }
  if (g_only_forwards) return g_real.malloc(bytes);
  return MallocSlowly(bytes, TFMON_FRAME(), __builtin_return_address(0), Origin::kAnyone);
}

TFMON_EXPORT void free(void* block) noexcept { tfmon::FreeBlock(block); }

TFMON_EXPORT void free_sized(void* block, size_t /*bytes*/) noexcept { tfmon::FreeSized(block); }

TFMON_EXPORT void free_aligned_sized(void* block, size_t /*alignment*/, size_t /*bytes*/) noexcept {
  tfmon::FreeSized(block);
}

TFMON_EXPORT void* calloc(size_t count, size_t size) noexcept {
  if (tfmon::MayBeLinkMap(count, size, __builtin_return_address(0))) [[unlikely]]
    return tfmon::AllocateLinkMap(count, TFMON_CALL());
  return tfmon::AllocateZeroed(count, size, TFMON_CALL());
}

TFMON_EXPORT void* realloc(void* block, size_t bytes) noexcept {
  if (tfmon::g_only_forwards) return g_real.realloc(block, bytes);
  return tfmon::Reallocate(block, bytes, TFMON_CALL());
}

TFMON_EXPORT void* reallocarray(void* block, size_t count, size_t size) noexcept {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes)) {
    errno = ENOMEM;
    return tfmon::Count(nullptr, SIZE_MAX, TFMON_CALL());
  }
  if (tfmon::g_programs.realloc != nullptr) return tfmon::g_programs.realloc(block, bytes);
  return tfmon::Reallocate(block, bytes, TFMON_CALL());
}

TFMON_EXPORT int posix_memalign(void** result, size_t alignment, size_t bytes) noexcept {
  return tfmon::AllocateAligned(result, alignment, bytes, TFMON_CALL());
}

TFMON_EXPORT void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return Allocate(bytes, TFMON_CALL(), [&] { return g_real.aligned_alloc(alignment, bytes); });
}

TFMON_EXPORT void* memalign(size_t alignment, size_t bytes) noexcept {
  return Allocate(bytes, TFMON_CALL(), [&] { return g_real.memalign(alignment, bytes); });
}

TFMON_EXPORT void* valloc(size_t bytes) noexcept {
  return Allocate(bytes, TFMON_CALL(), [&] { return g_real.valloc(bytes); });
}

TFMON_EXPORT void* pvalloc(size_t bytes) noexcept {
  return Allocate(bytes, TFMON_CALL(), [&] { return g_real.pvalloc(bytes); });
}

TFMON_EXPORT size_t malloc_usable_size(void* block) noexcept {
  return g_real.malloc_usable_size(block);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
