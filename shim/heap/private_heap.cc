#include "shim/heap/private_heap.h"

#include "hooks/process/monitor.h"

namespace tfmon {

constinit PageHeap g_private_heap{};

namespace {

[[gnu::tls_model("initial-exec")]] thread_local bool g_may_throw = false;

}  // namespace

void* AllocatePrivately(size_t bytes, bool may_fail) {
  void* block = g_private_heap.Allocate(bytes, !may_fail && !g_may_throw);
  if (g_private_heap.HasUsedReserve()) [[unlikely]] {
    Store(g_monitor.is_short_of_memory, true);
    g_recorder.catalog.StopGrowing();
    if (IsRecording()) g_recorder.storage.Note(Limitation::kTablesFull);
  }
  return block;
}

std::vector<AddressRange> PrivateHeapMappings() {
  // Making room for the list can add to it.
  std::vector<AddressRange> ranges;
  size_t count = 0;
  while ((count = g_private_heap.ListMappings(ranges)) > ranges.size()) ranges.resize(count + 4);
  ranges.resize(count);
  return ranges;
}

AllowBadAlloc::AllowBadAlloc() { g_may_throw = true; }
AllowBadAlloc::~AllowBadAlloc() { g_may_throw = false; }

}  // namespace tfmon
