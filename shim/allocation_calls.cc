#include "shim/allocation_calls.h"

namespace tfmon {

void* CountSlowly(void* block, size_t bytes, uintptr_t frame, const void* site, Origin origin) {
  OnAllocated(block, bytes, {frame, site, origin});
  return block;
}

void FreeSlowly(void* block) {
  if (block == nullptr) return;
  OnFreeing(block);
  g_real.free(block);
}

// One free and one allocation. The old block leaves the map first, since once the real call has
// moved it, another thread may be given its address.
void* Reallocate(void* block, size_t bytes, const Call& call) {
  if (block == nullptr)
    return Allocate(bytes, call, [&] { return g_real.realloc(nullptr, bytes); });
  if (bytes >= kLargeRequestBytes) OnLargeRequest(bytes, call.frame);
  const Block old_block = TakeForRealloc(block);
  void* moved = g_real.realloc(block, bytes);
  if (moved == nullptr && bytes != 0) {
    OnReallocRefused(block, old_block);
  } else {
    OnReallocated(block, old_block);
  }
  return moved != nullptr || bytes != 0 ? Count(moved, bytes, call) : nullptr;
}

}  // namespace tfmon
