#include "shim/rss/footprint_meter.h"

#include <unistd.h>

#include <algorithm>

#include "hooks/process/monitor.h"
#include "shim/heap/private_heap.h"

namespace tfmon {
namespace {

int64_t PrivateHeapBytes() { return static_cast<int64_t>(g_private_heap.MappedBytes()); }

}  // namespace

// The kernel's counter also has tfmon's tables, and any model or library that lies on a tmpfs. Only
// a mapping that the process can write to has pages that it made.
int64_t FootprintMeter::MappedSharedBytes(const ProcessSize& size) const {
  const int64_t shareable = Load(shareable_bytes_);
  // tfmon itself has a page of its checkpoint file mapped in that way.
  if (shareable <= static_cast<int64_t>(2 * PageBytes())) return 0;
  const auto tables = static_cast<int64_t>(g_recorder.storage.UsedBytes());
  return std::clamp<int64_t>(size.shared_memory_bytes - tables, 0,
                             Load(is_all_shareable_) ? INT64_MAX : shareable);
}

int64_t FootprintMeter::OwnBytesIn(const ProcessSize& size) const {
  const std::optional<int64_t> beside_heap = own_bytes_beside_heap_.Get();
  return beside_heap
             ? std::clamp<int64_t>(*beside_heap + PrivateHeapBytes(), 0, size.anonymous_bytes)
             : 0;
}

ProcessSize FootprintMeter::Measure(Process& process) {
  const ProcessSize size = ReadProcessSize();
  if (size.resident_bytes == 0) return {};
  process.highest_seen_rss_bytes.Raise(size.resident_bytes);
  process.highest_seen_anonymous_bytes.Raise(size.anonymous_bytes);

  const int64_t own = OwnBytesIn(size);
  const int64_t mapped = MappedSharedBytes(size);
  Store(mapped_shared_bytes_, mapped);
  const int64_t in_rss = size.anonymous_bytes - own + mapped;
  // A file that is still mapped is in all three figures, and one that was written first in two.
  const int64_t files = std::max(process.shared_file_bytes.Get().value_or(0),
                                 process.written_tmpfs_bytes.Get().value_or(0));
  const int64_t bytes = in_rss + size.swapped_bytes + std::max<int64_t>(files - mapped, 0);

  // The kernel keeps the highest RSS, so a peak between two readings is not lost. It counts as far
  // as blocks that have since been freed can have made it. Pages of files made the rest.
  const int64_t droppable = size.resident_bytes - in_rss;
  int64_t unseen = 0;
  if (size.high_water_bytes > process.high_water_bytes.Get().value_or(0)) {
    const Level& level = process.totals.all;
    const int64_t most_droppable = std::max(droppable, process.droppable_bytes.Get().value_or(0));
    unseen = std::max<int64_t>(std::min(size.high_water_bytes - most_droppable - in_rss,
                                        Load(level.peak_bytes) - Load(level.live_bytes)),
                               0);
  }
  process.footprint_bytes.Set(bytes);
  process.highest_footprint_bytes.Raise(bytes + unseen);
  process.high_water_bytes.Set(size.high_water_bytes);
  process.droppable_bytes.Set(droppable);
  Store(highest_since_record_, std::max(Load(highest_since_record_), bytes + unseen));
  return size;
}

void FootprintMeter::MeasureAtEnd(Process& process) {
  if (const int64_t bytes = Measure(process).high_water_bytes) process.highest_rss_bytes.Set(bytes);
}

void FootprintMeter::OnSharedMapping(size_t bytes) {
  __atomic_fetch_add(&shareable_bytes_, bytes, __ATOMIC_RELAXED);
}

bool FootprintMeter::IsWorthACapture(Process& process) {
  Measure(process);
  const uint64_t born = std::max(fork_nanoseconds_, process.clock_start.nanoseconds);
  return tfmon::IsWorthACapture(
      process.highest_footprint_bytes.Get().value_or(0) - inherited_bytes_ - common_bytes_,
      MonotonicNanoseconds() - born);
}

void FootprintMeter::Record(Moment moment, const ProcessSize& size) {
  Process& process = g_recorder.header();
  const uint64_t invokes = Load(process.cycles.invokes);
  const bool is_after_invoke = moment == Moment::kInvokeEnded && invokes != 0;
  if (is_after_invoke) Store(next_invoke_, NextInvokeToRead(invokes - 1));
  if (size.resident_bytes == 0) return;
  const int64_t common = std::min(common_bytes_, MappedSharedBytes(size));
  process.common_bytes.Raise(common);
  FootprintReading reading{
      .bytes = process.footprint_bytes.Get().value_or(0),
      .highest_bytes = __atomic_exchange_n(&highest_since_record_, 0, __ATOMIC_RELAXED),
      .counted_bytes = Load(process.totals.all.live_bytes),
      .rss_bytes = size.resident_bytes,
      .highest_rss_bytes = size.high_water_bytes};
  reading.shared_bytes = std::min(inherited_bytes_ + common, reading.bytes);
  // Checkpoints and the move into a live file copy the tables under this lock.
  const Lock lock(g_recorder.ledger);
  AddFootprintOverTime(g_recorder.storage, g_recorder.clock.Ticks(), reading);
  if (is_after_invoke) AddFootprintAfterInvoke(g_recorder.storage, invokes - 1, reading);
}

void FootprintMeter::OnScan(const ScanResult& scan, const ProcessSize& size, bool may_show_growth) {
  Store(shareable_bytes_, scan.shareable_bytes);
  const auto tables = static_cast<int64_t>(g_recorder.storage.UsedBytes());
  const int64_t resident = size.shared_memory_bytes - tables;
  // Mappings can come during a scan, so most is as good as all.
  Store(is_all_shareable_, resident > 4 * SizeTolerance(0) && scan.shareable_bytes > resident / 2);
  if (!scan.is_from_smaps) {
    own_shared_bytes_ = scan.tfmons_shared_bytes;
    own_bytes_beside_heap_.Set(scan.tfmons_anonymous_bytes - PrivateHeapBytes());
    common_bytes_ = scan.common_bytes;
  }
  LocateGrowth(scan, may_show_growth);
  if (SharesWithParent()) OnSharingMeasured(scan.shared_anonymous_bytes);
}

// Once the parent is gone, its pages are private to the fork, but they are not there twice.
bool FootprintMeter::SharesWithParent() {
  const Process& process = g_recorder.header();
  return process.forked_from != 0 && static_cast<uint32_t>(getppid()) == process.forked_from;
}

void FootprintMeter::OnSharingMeasured(int64_t shared_anonymous_bytes) {
  inherited_bytes_ = std::max<int64_t>(shared_anonymous_bytes - own_shared_bytes_, 0);
  Record(Moment::kGrowth, Measure(g_recorder.header()));
}

// Each scan halves the weight of the earlier ones, so that the warm-up is soon forgotten.
void FootprintMeter::LocateGrowth(const ScanResult& scan, bool may_show_growth) {
  using enum Part;
  const Breakdown& breakdown = scan.breakdown;
  BytesByPlace now{};
  const auto at = [&](GrowthPlace place) -> int64_t& { return now[static_cast<size_t>(place)]; };
  for (const Part part : {kDelegateSetup, kDelegateWorkspace, kArenas, kDynamicTensors,
                          kKernelState, kRuntime, kApplicationHeap})
    at(GrowthPlace::kLiveBlocks) += breakdown[part].resident - breakdown[part].reserved;
  at(GrowthPlace::kFreeMemory) = breakdown[kAllocatorFree].resident;
  at(GrowthPlace::kUncountedBlocks) = scan.uncounted_heap_bytes;
  at(GrowthPlace::kMappings) = breakdown[kOtherAnonymous].resident +
                               breakdown[kUnexplained].resident - scan.uncounted_heap_bytes +
                               breakdown[kCode].resident;
  at(GrowthPlace::kStacks) = breakdown[kStacks].resident;
  at(GrowthPlace::kSharedMemory) = Load(mapped_shared_bytes_);
  // A shared mapping with no file is among the anonymous ones too, and must come out ahead.
  at(GrowthPlace::kMappings) -= at(GrowthPlace::kSharedMemory);
  const BytesByPlace before = std::exchange(at_scan_, now);
  if (!may_show_growth) return;
  for (size_t place = 0; place < growth_.size(); ++place)
    growth_[place] = growth_[place] / 2 + now[place] - before[place];
  constexpr int64_t kLeastGrowthBytes = 256 << 10;
  if (const auto* most = std::ranges::max_element(growth_); *most >= kLeastGrowthBytes)
    g_recorder.header().growth_place.Set(most - growth_.data());
}

void FootprintMeter::AfterForkInChild(Process& process) {
  ForgetFootprints(g_recorder.storage);
  highest_since_record_ = 0;
  next_invoke_ = 0;
  growth_ = {};
  fork_nanoseconds_ = MonotonicNanoseconds();
  // The parent's peak of blocks says nothing of what the child has freed.
  process.high_water_bytes.Set(INT64_MAX);
  const ProcessSize size = Measure(process);
  process.inherited_bytes.Set(size.anonymous_bytes);
  own_shared_bytes_ = OwnBytesIn(size);
  inherited_bytes_ = size.anonymous_bytes + size.swapped_bytes - own_shared_bytes_;
  // Until its own scan, all its shared mappings are taken to be the parent's too.
  common_bytes_ = shareable_bytes_;
}

}  // namespace tfmon
