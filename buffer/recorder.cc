#include "buffer/recorder.h"

#include <algorithm>

#include "buffer/books.h"

namespace tfmon {
namespace {

void CloseAllSlots(const Tables& tables) {
  const uint64_t count = std::min(tables.Count(Table::kThreads), tables.Capacity(Table::kThreads));
  for (uint64_t index = 0; index < count; ++index) {
    Store(tables.At<Table::kThreads>(index).open_account, ThreadSlot::kClosed, __ATOMIC_SEQ_CST);
  }
}

}  // namespace

bool Recorder::Open(uint32_t granule_shift) {
  if (!storage.Open()) return false;
  clock.Start(header());
  catalog.Open(storage);
  blocks.Open(granule_shift);
  return true;
}

void Recorder::Close() {
  blocks.Close();
  catalog.Close();
  storage.Close();
}

void Recorder::CloseSlots() const { CloseAllSlots(storage); }

void Recorder::AddAllowance(int64_t bytes, int threads) {
  total_allowance += bytes;
  threads_with_slots += threads;
  // A batch is at most one allowance above what it has published, and two below.
  if (threads_with_slots > 1) {
    header().peak_uncertainty_bytes =
        std::max(header().peak_uncertainty_bytes, 2 * total_allowance);
  }
}

void Recorder::ReleaseSlot(uint32_t index) {
  ThreadSlot& slot = storage.At<Table::kThreads>(index);
  Transaction{storage}.SettleSlot(index);
  AddAllowance(-slot.allowance, -1);
  Store(slot.open_account, ThreadSlot::kClosed);
  slot.requested_bytes = 0;
  slot.row = kApplicationRow;
  slot.thread = 0;
}

void SetProcessPaused(const Tables& tables, bool is_paused) {
  if (is_paused) {
    __atomic_fetch_or(&tables.header->limitations, BitOf(Limitation::kWasPaused), __ATOMIC_RELAXED);
  }
  // The switch first: a thread that opens its slot looks at it afterwards.
  Store(tables.header->is_paused, is_paused ? 1 : 0, __ATOMIC_SEQ_CST);
  if (is_paused) CloseAllSlots(tables);
}

}  // namespace tfmon
