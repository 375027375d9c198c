// Sums an owner's allocators, and picks the threads worth naming.
#include "report/model/owners.h"

namespace tfmon::report {

int64_t HeldAtPeak(const Owner& owner) {
  return owner.heap.bytes_at_peak + owner.tensors.bytes_at_peak + owner.arenas.bytes_at_peak;
}

int64_t HeldNow(const Owner& owner) {
  return owner.heap.live_bytes + owner.tensors.live_bytes + owner.arenas.live_bytes;
}

int64_t PeakOf(const Owner& owner) {
  return owner.heap.peak_bytes + owner.tensors.peak_bytes + owner.arenas.peak_bytes;
}

std::string WhyOpsAreUnseen(const Report& report) {
  if (report.attached == Route::kNone) return "no ops were seen";
  return report.HasNote("unknown_layout") || report.HasNote("patch_refused")
             ? "some ops were not seen"
             : "";
}

std::vector<InFlight> BusyThreads(const Report& report) {
  std::vector<InFlight> threads = report.in_flight;
  std::erase_if(threads, [&](const InFlight& thread) {
    const Owner& owner = report.owners[thread.owner];
    // Between the ops of a loop's body, the thread is still in the WHILE.
    const bool may_be_in_op = owner.IsOp() || owner.subgraph > 0;
    return !may_be_in_op && owner.kind != OwnerKind::kScope && thread.requested_bytes == 0;
  });
  return threads;
}

}  // namespace tfmon::report
