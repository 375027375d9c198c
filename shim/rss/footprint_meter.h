// Turns the kernel's counters into the process's footprint: anonymous memory and swap, less tfmon's
// own, plus the shared memory and the files on a tmpfs that the process has made.
//
// The counters do not say which pages are tfmon's, or which a relative has too. Scans do, and the
// meter keeps their latest answers.
#pragma once

#include <array>
#include <cstdint>

#include "buffer/history/footprints.h"
#include "buffer/os/process_size.h"
#include "shim/rss/memory_scan.h"

namespace tfmon {

class FootprintMeter {
 public:
  // Reads the size, and brings the process's latest and highest figures up to date. This and
  // OnSharedMapping take no lock, so a signal handler may call them.
  ProcessSize Measure(Process& process);
  // The same, and it records the kernel's highest RSS as final.
  void MeasureAtEnd(Process& process);
  void OnSharedMapping(size_t bytes);
  // Measures a process that has no capture yet. It takes no lock either.
  bool IsWorthACapture(Process& process);

  // The sampler must be locked for the rest.
  // Adds the latest measurement to the series.
  void Record(Moment moment, const ProcessSize& size);
  bool IsDueAfterInvoke(const Process& process) const {
    return Load(process.cycles.invokes) > Load(next_invoke_);
  }
  // `may_show_growth`: the program was in its steady work, with no load or end since the last scan.
  void OnScan(const ScanResult& scan, const ProcessSize& size, bool may_show_growth);
  static bool SharesWithParent();
  void OnSharingMeasured(int64_t shared_anonymous_bytes);
  void AfterForkInChild(Process& process);

 private:
  using BytesByPlace = std::array<int64_t, kGrowthPlaceCount>;

  int64_t OwnBytesIn(const ProcessSize& size) const;
  int64_t MappedSharedBytes(const ProcessSize& size) const;
  void LocateGrowth(const ScanResult& scan, bool may_show_growth);

  // tfmon's anonymous pages at the latest scan, less what its heap had mapped then.
  OptionalInt own_bytes_beside_heap_{};
  alignas(8) int64_t shareable_bytes_ = 0;  // The size of the shared, writable mappings.
  // The latest scan found the shared memory to be in those, so new mappings that tfmon has not
  // seen, such as System V's, are taken to be like them.
  bool is_all_shareable_ = false;
  alignas(8) int64_t mapped_shared_bytes_ = 0;  // At the latest measurement.
  alignas(8) int64_t highest_since_record_ = 0;
  uint64_t fork_nanoseconds_ = 0;
  int64_t inherited_bytes_ = 0;   // Still shared since the fork.
  int64_t own_shared_bytes_ = 0;  // tfmon's pages that are still shared likewise.
  int64_t common_bytes_ = 0;      // Shared memory that other processes have mapped too.
  alignas(8) uint64_t next_invoke_ = 0;
  BytesByPlace at_scan_{};
  BytesByPlace growth_{};
};

[[gnu::visibility("hidden")]] inline constinit FootprintMeter g_footprint_meter;

}  // namespace tfmon
