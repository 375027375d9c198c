#include "shim/rss/sampler.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <new>
#include <optional>
#include <utility>

#include "hooks/heap/mappings.h"
#include "hooks/heap/thread_state.h"
#include "shim/heap/private_heap.h"
#include "shim/output/results.h"
#include "shim/rss/advice_facts.h"
#include "shim/rss/breakdown_estimate.h"
#include "shim/rss/footprint_meter.h"
#include "shim/rss/memory_limits.h"
#include "shim/rss/surroundings.h"

// The linker puts this at the end of the library's code.
extern "C" [[gnu::visibility("hidden")]] char etext[];  // NOLINT(modernize-avoid-c-arrays)

namespace tfmon {

constinit Sampler g_sampler{};

namespace {

// In nanoseconds.
constexpr uint64_t kReadingInterval = 20'000'000;
constexpr uint64_t kUsageInterval = 100'000'000;
constexpr uint64_t kForkScanInterval = 250'000'000;
constexpr int64_t kAccountsBudget = 70'000;

// The kernel walks the page tables at about 10 microseconds for each resident megabyte, and
// mallinfo2 takes up to 0.4 microseconds for each free chunk. A load or an end makes those calls
// only below these sizes.
constexpr int64_t kMostBytesToWalk = 256 << 20;
constexpr int64_t kMostFreeChunks = 128 << 10;
constexpr int64_t kSmallestChunkBytes = 4 * sizeof(void*);
// A program that never used TFLite, and is smaller than this, gets no breakdown at its exit.
constexpr int64_t kLeastAnonymousBytesAtExit = 4 << 20;
// A scan leaves one invoke in this many to the other readings, and to the capture's upkeep.
constexpr int kCallsPerUpkeep = 4;

int64_t NextGrowthAfter(int64_t peak_bytes) {
  return peak_bytes + std::max<int64_t>(peak_bytes / 25, 2 << 20);
}

// An invoke takes its one step when it ends, however many blocks it or its workers get.
bool IsInsideInvoke() { return g_thread.open_invokes != 0 || g_thread.works_for != nullptr; }

// A call takes a step of a scan or of a checkpoint. But growth can end in a kill, so it does not
// wait for a scan, nor, once it is large, for the end of the invoke.
void TendCapture(Moment moment, bool has_stepped) {
  if (NeedsWholeScan(moment)) return;
  const bool may_step = moment != Moment::kInvokeEnded && IsInsideInvoke()
                            ? moment == Moment::kGrowth && IsCheckpointFarBehind()
                            : moment == Moment::kGrowth || !has_stepped;
  if (may_step) KeepCaptureCurrent();
}

WorkBudget BudgetFor(Moment moment) {
  if (NeedsWholeScan(moment)) return WorkBudget::Unlimited();
  return IsLoadOrEnd(moment) && !IsInsideInvoke() ? WorkBudget::ForLoadOrEnd()
                                                  : WorkBudget::ForStep();
}

// Starting and loading touch most of the library's code, and invokes need little of it. The pages
// stay in the page cache, from which the few that are used again are mapped at once.
void ReleaseOwnCode() {
  // The dynamic symbols lie in the first bytes, and tfmon may have changed them.
  constexpr uintptr_t kHeaderBytes = 64 << 10;
  const AddressRange code{RoundUpToPages(g_monitor.own_code.begin + kHeaderBytes),
                          reinterpret_cast<uintptr_t>(etext) & -PageBytes()};
  if (!g_monitor.own_code.Contains(code.end) || code.begin >= code.end) return;
  // A debugger's breakpoint, or an emulator's copy, is in a page that the file cannot restore.
  const std::optional<PageBytesByState> pages = PageMap().Count(code);
  if (pages && pages->Present() != 0 &&
      pages->private_file + pages->shared_file == pages->Present() + pages->swapped)
    madvise(reinterpret_cast<void*>(code.begin), code.size(), MADV_DONTNEED);
}

// Two scans show steady growth only if this is the same at both. It is 0 while a model warms up.
uint64_t StageOf(const Cycles& cycles) {
  const uint64_t loads = Load(cycles.interpreters_created) + Load(cycles.interpreters_ended);
  if (loads == 0) return 1;
  // A program that builds an interpreter for each request is at its steady work all the while.
  return Load(cycles.invokes) < 2 ? 0 : 1 + std::min(loads, 2 * kCyclesToJudgeLeaks);
}

// The exit has just read the process's size.
bool IsTrivialExit(Moment moment, const Header& header) {
  return moment == Moment::kExit && !Load(g_monitor.is_active) && !header.worker_pid.Get() &&
         header.highest_seen_anonymous_bytes.Get().value_or(INT64_MAX) < kLeastAnonymousBytesAtExit;
}

}  // namespace

class Sampler::Readings {
 public:
  explicit Readings(SamplingPolicy& policy) : policy_(policy) {}

  // Returns whether it took a step of a scan.
  bool Take(Moment moment, bool has_new_model);
  // Every reading begins with this, and the footprint's series needs it more often than the rest.
  ProcessSize ReadFootprint(Moment moment, uint64_t now);
  // Shared memory may be in the footprint, which only a scan can tell.
  bool HasFootprintGrown(const Header& header, const ProcessSize& size) const {
    const int64_t growth =
        std::max(header.footprint_bytes.Get().value_or(0) - footprint_at_reading_,
                 (size.shared_memory_bytes - shared_memory_at_reading_) / 2);
    return growth > std::max<int64_t>(footprint_at_reading_ / 50, 512 << 10);
  }
  void AfterForkInChild();
  Surroundings& surroundings() { return surroundings_; }

 private:
  // The state of one reading.
  struct Reading {
    Header& header;
    WorkBudget budget;
    uint64_t now;
    ProcessSize size;
    Breakdown sketch;
    bool has_summed = false;
    bool has_whole_sums = false;
  };

  const CountedMemory& SumAccounts(Reading& reading);
  bool MayStep(Moment moment, bool was_loading);
  bool IsScanStale(const Reading& reading) const;
  bool IsForkScanDue(const Reading& reading) const;
  void StartScan(Reading& reading, MemoryScan::Listing listing);
  bool AdvanceScan(Reading& reading);
  bool ScanAtLength(Reading& reading);
  void RecordBreakdown(Reading& reading, bool was_just_scanned);
  void RecordUnshared(const Reading& reading);
  void RecordUsage(const Reading& reading, bool has_breakdown);
  void RecordRoom(const Reading& reading);

  SamplingPolicy& policy_;
  Surroundings surroundings_;
  AccountSums accounts_;
  ProcessRanges ranges_;
  MemoryScan scan_{ranges_, {}};
  ScanResult latest_scan_;

  enum class ScanState : uint8_t { kIdle, kWalking, kSamplingPadding, kSummingAccounts };
  ScanState scan_state_ = ScanState::kIdle;
  Breakdown scan_start_{};  // The sketch when the latest scan began.
  int64_t anonymous_at_scan_start_ = 0;
  CountedMemory counted_at_scan_start_;
  bool does_scan_outlast_load_ = false;
  bool is_estimate_unconfirmed_ = false;
  bool is_scan_inherited_ = false;
  bool is_pagemap_closed_ = false;
  bool has_stepped_for_block_ = false;
  bool is_loading_ = false;
  bool has_loaded_new_model_ = false;
  int steps_in_a_row_ = 0;
  uint64_t next_fork_scan_ = 0;

  int64_t footprint_at_reading_ = 0;
  int64_t shared_memory_at_reading_ = 0;
  // Which stage of its work the process was in at the latest scan: see StageOf.
  uint64_t stage_at_scan_ = 0;
  uint64_t next_usage_ = 0;
  MemoryUsage usage_{.total_allocated_bytes = MemoryUsage::kNotKnown,
                     .in_use_allocated_bytes = MemoryUsage::kNotKnown};
  std::optional<std::array<int64_t, kMemoryLimitCount>> limits_;
};

// A load or an end sums all accounts, whose number grows only with the models' nodes.
const CountedMemory& Sampler::Readings::SumAccounts(Reading& reading) {
  if (!std::exchange(reading.has_summed, true)) {
    WorkBudget budget =
        reading.budget.IsStep() ? WorkBudget::ForStep(kAccountsBudget) : WorkBudget::Unlimited();
    reading.has_whole_sums = accounts_.Advance(budget);
  }
  return accounts_.Current();
}

bool Sampler::Readings::MayStep(Moment moment, bool was_loading) {
  // One malloc can bring a large block's moment, and then that of growth.
  const bool is_same_call =
      std::exchange(has_stepped_for_block_, false) && moment == Moment::kGrowth;
  if (is_same_call || is_pagemap_closed_ || IsInsideInvoke()) return false;
  // An interpreter that is invoked only once is scanned at its end.
  if (moment == Moment::kInvokeEnded && was_loading) return false;
  if (moment == Moment::kInvokeEnded) return steps_in_a_row_ < kCallsPerUpkeep - 1;
  // What a load allocates would be out of date before the scan ends.
  if (is_loading_) return false;
  // A block of a growing account may also get a call stack, whose Python frames must be read.
  return !g_recorder.histories.HasSeenGrowth() &&
         (moment == Moment::kLargeBlock || moment == Moment::kGrowth);
}

bool Sampler::Readings::IsScanStale(const Reading& reading) const {
  const Breakdown& sketch = reading.sketch;
  return std::max(std::abs(sketch.rss_bytes - scan_start_.rss_bytes),
                  std::abs(sketch.live_bytes - scan_start_.live_bytes)) >
         SizeTolerance(sketch.rss_bytes);
}

// A page stops being shared when either side writes to it, which leaves the fork's RSS as it was.
bool Sampler::Readings::IsForkScanDue(const Reading& reading) const {
  return reading.header.inherited_bytes.Get() && reading.now >= next_fork_scan_;
}

void Sampler::Readings::StartScan(Reading& reading, MemoryScan::Listing listing) {
  scan_.Start(listing, usage_.private_footprint_bytes > usage_.mem_footprint_kb * 1024);
  scan_state_ = ScanState::kWalking;
  scan_start_ = reading.sketch;
  anonymous_at_scan_start_ = reading.size.anonymous_bytes;
  counted_at_scan_start_ = SumAccounts(reading);
  is_estimate_unconfirmed_ = false;
  next_fork_scan_ = reading.now + kForkScanInterval;
}

// Returns true if the scan has finished.
bool Sampler::Readings::AdvanceScan(Reading& reading) {
  WorkBudget& budget = reading.budget;
  const int64_t spent_before = budget.spent_nanoseconds();
  if (scan_state_ == ScanState::kWalking) {
    const MemoryScan::Progress progress = scan_.Advance(budget);
    if (progress == MemoryScan::Progress::kFinished) scan_state_ = ScanState::kSamplingPadding;
    if (progress == MemoryScan::Progress::kFailed) {
      scan_state_ = ScanState::kIdle;
      is_pagemap_closed_ = !PageMap().IsReadable();
    }
  }
  if (scan_state_ == ScanState::kSamplingPadding && accounts_.MeasurePadding(budget))
    scan_state_ = ScanState::kSummingAccounts;
  if (!NeedsWholeScan(reading.sketch.moment))
    policy_.OnScanWork(reading.now, budget.spent_nanoseconds() - spent_before);
  if (scan_state_ != ScanState::kSummingAccounts) return false;
  const CountedMemory& counted = SumAccounts(reading);
  if (!reading.has_whole_sums) return false;

  scan_state_ = ScanState::kIdle;
  scan_.Finish(counted_at_scan_start_, counted,
               std::min(anonymous_at_scan_start_, reading.size.anonymous_bytes), latest_scan_);
  is_scan_inherited_ = false;
  const uint64_t stage = StageOf(reading.header.cycles);
  g_footprint_meter.OnScan(latest_scan_, reading.size,
                           std::exchange(stage_at_scan_, stage) == stage && stage != 0 &&
                               reading.sketch.moment != Moment::kExit);
  latest_scan_.breakdown.invokes = reading.sketch.invokes;
  if (latest_scan_.are_pages_unknown) g_recorder.storage.Note(Limitation::kPagesUnknown);
  if (latest_scan_.are_zero_pages_unknown) g_recorder.storage.Note(Limitation::kZeroPagesUnknown);
  RecordUnshared(reading);
  return true;
}

// Scans at a load, an end, an exit or a dump. Returns true if the scan has finished.
bool Sampler::Readings::ScanAtLength(Reading& reading) {
  using enum MemoryScan::Listing;
  if (NeedsWholeScan(reading.sketch.moment)) {
    StartScan(reading, kSmaps);
    return AdvanceScan(reading);
  }
  if (!policy_.IsNewHigh(reading.sketch) && !policy_.CanAffordScan(reading.now)) return false;
  // A scan from the start sees a single moment, but only a small process has time for one.
  if (scan_state_ == ScanState::kIdle || !does_scan_outlast_load_) StartScan(reading, kMaps);
  is_pagemap_closed_ = false;
  bool has_finished = AdvanceScan(reading);
  if (is_pagemap_closed_ && reading.size.resident_bytes <= kMostBytesToWalk) {
    StartScan(reading, kSmaps);
    has_finished = AdvanceScan(reading);
  }
  does_scan_outlast_load_ = does_scan_outlast_load_ || scan_state_ != ScanState::kIdle;
  return has_finished;
}

void Sampler::Readings::RecordBreakdown(Reading& reading, bool was_just_scanned) {
  Breakdown breakdown = reading.sketch;
  const bool is_one_moment = was_just_scanned && scan_start_.ticks == breakdown.ticks;
  ProcessSize size = reading.size;
  if (is_one_moment && latest_scan_.is_from_smaps) {
    size.resident_bytes = latest_scan_.breakdown.rss_bytes;
    size.anonymous_bytes = latest_scan_.breakdown.anonymous_bytes.Get().value_or(0);
    breakdown.pss_bytes = latest_scan_.breakdown.pss_bytes;
  } else if (is_one_moment) {
    // The first scan touches pages of tfmon's own.
    size = g_footprint_meter.Measure(reading.header);
  }
  if (size.resident_bytes == 0) return;
  EstimateBreakdown(latest_scan_, SumAccounts(reading), size, breakdown);
  is_estimate_unconfirmed_ = breakdown.estimated_bytes.Get() != 0;
  // All that the parent had at the fork is shared, also what it gained after its latest scan.
  if (const auto inherited = reading.header.inherited_bytes.Get();
      inherited && (is_scan_inherited_ || latest_scan_.breakdown.rss_bytes == 0))
    breakdown.private_bytes.Set(std::max<int64_t>(size.anonymous_bytes - *inherited, 0));

  const bool is_nearest_peak = SamplingPolicy::WouldBeNearestPeak(reading.header, breakdown);
  // Only the kernel knows how many processes share each page.
  if (is_nearest_peak && is_one_moment && !breakdown.pss_bytes.Get() && !reading.budget.IsStep() &&
      reading.budget.IsHalfLeft() && breakdown.moment == Moment::kInterpreterEnding &&
      size.resident_bytes <= kMostBytesToWalk) {
    ForEachRegion("/proc/self/smaps_rollup", [&](const Region& all) {
      breakdown.pss_bytes.Set(std::min(all.proportional_bytes, breakdown.rss_bytes));
    });
  }
  policy_.Keep(reading.header, breakdown, reading.now);
  if (!is_nearest_peak) return;
  WorkBudget budget = reading.budget.IsStep() ? WorkBudget::ForStep(kAccountsBudget / 2)
                                              : BudgetFor(breakdown.moment);
  RecordModelFiles(latest_scan_, breakdown, budget);
}

void Sampler::Readings::RecordUnshared(const Reading& reading) {
  Header& header = reading.header;
  const Moment moment = reading.sketch.moment;
  // A program that is ending writes to much of what it inherited, as Python does to every object,
  // which says nothing of what its workers share.
  if (moment == Moment::kExit || moment == Moment::kInterpreterEnding ||
      !FootprintMeter::SharesWithParent()) {
    return;
  }
  // Pages that the scan did not see are not known to be private.
  const int64_t seen = latest_scan_.breakdown.anonymous_bytes.Get().value_or(0);
  const int64_t unseen = std::max<int64_t>(anonymous_at_scan_start_ - seen, 0);
  const int64_t inherited =
      std::min(header.inherited_bytes.Get().value_or(0), anonymous_at_scan_start_);
  header.unshared_bytes.Raise(
      std::max<int64_t>(inherited - latest_scan_.shared_anonymous_bytes - unseen, 0));
}

// glibc's two figures stay those of the latest load, end or dump. An exit cannot read them: a
// signal handler may call exit while its thread is inside malloc.
void Sampler::Readings::RecordUsage(const Reading& reading, bool has_breakdown) {
  const Moment moment = reading.sketch.moment;
  const bool may_read_heap = moment == Moment::kRequested ||
                             (has_breakdown && IsLoadOrEnd(moment) && !reading.budget.IsStep());
  if (!may_read_heap && moment != Moment::kExit &&
      (reading.now < next_usage_ || moment == Moment::kGrowth))
    return;
  next_usage_ = reading.now + kUsageInterval;
  const Breakdown& latest = reading.header.latest.Get();
  const int64_t free_bytes =
      latest[Part::kAllocatorFree].resident + latest[Part::kUnexplained].resident;
  const bool is_quick =
      moment == Moment::kRequested || free_bytes / kSmallestChunkBytes <= kMostFreeChunks;
  const MemoryUsage before = std::exchange(
      usage_, GetMemoryUsage(may_read_heap && is_quick && g_monitor.is_on_glibc_heap));
  if (!may_read_heap) {
    usage_.total_allocated_bytes = before.total_allocated_bytes;
    usage_.in_use_allocated_bytes = before.in_use_allocated_bytes;
  }
  if (usage_.mem_footprint_kb != MemoryUsage::kNotKnown)
    EventBuffer::AddUsage(g_recorder.storage, g_recorder.clock, usage_);
}

void Sampler::Readings::RecordRoom(const Reading& reading) {
  if (reading.size.resident_bytes == 0 || !HasRoomFor(sizeof(Fact))) return;
  if (!limits_) limits_ = ReadMemoryLimits();
  for (uint32_t kind = 0; kind < kMemoryLimitCount; ++kind) {
    const int64_t bytes = (*limits_)[kind];
    if (bytes == 0) continue;
    Fact* limit = g_recorder.catalog.FindFact(FactKey::kLimitBytes, kind);
    Fact* room = g_recorder.catalog.FindFact(FactKey::kRoomBytes, kind);
    if (limit == nullptr || room == nullptr) return;
    const bool is_address_space = static_cast<MemoryLimit>(kind) == MemoryLimit::kAddressSpace;
    limit->value.Set(bytes);
    const int64_t unused =
        bytes - (is_address_space ? reading.size.mapped_bytes : footprint_at_reading_);
    // By its exit, a program may have freed what grew.
    if (reading.sketch.moment != Moment::kExit || unused < room->value.Get().value_or(INT64_MAX))
      room->value.Set(unused);
  }
}

ProcessSize Sampler::Readings::ReadFootprint(Moment moment, uint64_t now) {
  Header& header = g_recorder.header();
  WorkBudget budget =
      NeedsWholeScan(moment) ? WorkBudget::Unlimited() : WorkBudget::ForStep(kAccountsBudget);
  surroundings_.ReadFiles(header, now, moment == Moment::kExit, budget);
  const ProcessSize size = g_footprint_meter.Measure(header);
  g_footprint_meter.Record(moment, size);
  surroundings_.PaceBy(size.threads);
  return size;
}

bool Sampler::Readings::Take(Moment moment, bool has_new_model) {
  Header& header = g_recorder.header();
  const uint64_t now = MonotonicNanoseconds();
  Reading reading{header, BudgetFor(moment), now, ReadFootprint(moment, now)};
  const bool has_grown = HasFootprintGrown(header, reading.size);
  shared_memory_at_reading_ = reading.size.shared_memory_bytes;
  footprint_at_reading_ = header.footprint_bytes.Get().value_or(0);
  const Level level{Load(header.totals.all.live_bytes), Load(header.totals.all.peak_bytes)};
  policy_.OnReading(moment, level);
  reading.sketch = {
      .ticks = g_recorder.clock.Ticks(),
      .invokes = Load(header.cycles.invokes),
      .rss_bytes = reading.size.resident_bytes,
      .live_bytes = level.live_bytes,
      .live_interpreters = static_cast<uint32_t>(Load(header.cycles.interpreters_created) -
                                                 Load(header.cycles.interpreters_ended)),
      .moment = moment};
  if (struct stat64 status{};
      reading.size.resident_bytes == 0 && stat64("/proc/self/status", &status) != 0)
    g_recorder.storage.Note(Limitation::kProcUnreadable);
  const bool was_loading = is_loading_;
  if (moment == Moment::kModelFound) is_loading_ = true;
  if (moment == Moment::kInvokeEnded || reading.sketch.live_interpreters == 0) is_loading_ = false;

  const bool is_active = Load(g_monitor.is_active);
  const bool is_wanted = policy_.IsWorthABreakdown(header, reading.sketch, is_active, reading.now);
  const auto needs_scan = [&](bool is_for_now) {
    return scan_state_ != ScanState::kIdle ||
           ((((is_for_now || is_estimate_unconfirmed_) && IsScanStale(reading)) ||
             IsForkScanDue(reading)) &&
            policy_.CanAffordScan(reading.now));
  };
  has_loaded_new_model_ = has_loaded_new_model_ || has_new_model;
  bool has_stepped = false;
  bool has_scanned = false;
  if (!reading.budget.IsStep()) {
    // A scan at the start of a load knows the model's file, and gives later estimates their basis.
    has_scanned = (is_wanted || has_new_model) && ScanAtLength(reading);
  } else if (moment == Moment::kInvokeEnded && !was_loading &&
             std::exchange(has_loaded_new_model_, false)) {
    ReleaseOwnCode();
  } else if (MayStep(moment, was_loading) && needs_scan(is_wanted)) {
    if (scan_state_ == ScanState::kIdle) StartScan(reading, MemoryScan::Listing::kMaps);
    has_scanned = AdvanceScan(reading);
    has_stepped = true;
    has_stepped_for_block_ = moment == Moment::kLargeBlock;
  }
  if (moment == Moment::kInvokeEnded) steps_in_a_row_ = has_stepped ? steps_in_a_row_ + 1 : 0;
  if (is_wanted || has_scanned) RecordBreakdown(reading, has_scanned);
  // The step has used this call's time.
  if (!has_stepped) {
    WorkBudget budget = reading.budget.IsStep() ? reading.budget : BudgetFor(moment);
    surroundings_.ReadCgroupIfDue(header, reading.now, moment == Moment::kExit, budget);
    if (g_recorder.histories.HasSeenGrowth() || (has_grown && !is_loading_) || limits_)
      RecordRoom(reading);
    if (has_grown && !is_active && !header.managed_heap.Get()) RecordLanguages();
    RecordUsage(reading, is_wanted || has_scanned);
  }
  policy_.ReadAgainAt(g_recorder.clock.Ticks() + g_recorder.clock.RoughTicks(kReadingInterval),
                      !is_pagemap_closed_ && !is_loading_ && needs_scan(false));
  return has_stepped;
}

// The parent's scan still describes the child's pages.
void Sampler::Readings::AfterForkInChild() {
  surroundings_ = {};
  scan_state_ = ScanState::kIdle;
  is_scan_inherited_ = true;
  next_fork_scan_ = next_usage_ = 0;
}

// A reading that is refused memory is given up.
template <class Use>
void Sampler::WithReadings(Use use) {
  const NoCancellation no_cancellation;
  try {
    const AllowBadAlloc allow_bad_alloc;
    if (readings_ == nullptr) readings_ = new Readings(policy_);
    use(*readings_);
  } catch (const std::bad_alloc&) {
    delete std::exchange(readings_, nullptr);
  }
}

bool Sampler::HasBecomeWorthACapture(Moment moment) {
  constexpr int64_t kChangeWorthALook = 1 << 20;
  const uint64_t ticks = g_recorder.clock.Ticks();
  const int64_t live_bytes = Load(g_recorder.header().totals.all.live_bytes);
  if (moment != Moment::kExit && moment != Moment::kGrowth && ticks < Load(next_look_ticks_) &&
      live_bytes < Load(live_bytes_at_look_) + kChangeWorthALook)
    return false;
  Store(next_look_ticks_, ticks + g_recorder.clock.RoughTicks(kReadingInterval));
  Store(live_bytes_at_look_, live_bytes);
  if (!g_footprint_meter.IsWorthACapture(g_recorder.header())) return false;
  StartWritingResultsQuietly();
  return IsWritingResults();
}

bool Sampler::ReadFootprintAlone(Moment moment) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  bool has_grown = false;
  if (!lock.owns_lock()) return false;
  WithReadings([&](Readings& readings) {
    g_recorder.clock.Calibrate(g_recorder.header());
    const ProcessSize size = readings.ReadFootprint(moment, MonotonicNanoseconds());
    has_grown = readings.HasFootprintGrown(g_recorder.header(), size);
  });
  return has_grown;
}

void Sampler::OnMappingChange(size_t bytes) {
  const int64_t enough =
      std::max<int64_t>(g_recorder.header().highest_seen_rss_bytes.Get().value_or(0) / 50, 1 << 20);
  if (__atomic_add_fetch(&mapped_since_measuring_, bytes, __ATOMIC_RELAXED) < enough) return;
  Store(mapped_since_measuring_, 0);
  if (!IsWritingResults() && !HasBecomeWorthACapture(Moment::kGrowth)) return;
  if (ReadFootprintAlone(Moment::kGrowth)) TendCapture(Moment::kGrowth, false);
}

void Sampler::OnSharedMapping(size_t bytes, int file) {
  g_footprint_meter.OnSharedMapping(bytes);
  if (file < 0 || !IsWritingResults()) return;
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock.owns_lock()) {
    WithReadings([&](Readings& readings) {
      readings.surroundings().OnSharedMapping(g_recorder.header(), file, MonotonicNanoseconds());
    });
  }
  OnMappingChange(bytes);
}

// A short-lived worker may have had no time for a scan, and ends without one.
void Sampler::OnAbruptEnd() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock.owns_lock() || !FootprintMeter::SharesWithParent() ||
      g_recorder.header().high_water_bytes.Get() > 4 * kMostBytesToWalk)
    return;
  g_recorder.clock.Calibrate(g_recorder.header());
  WithReadings([](Readings& /*readings*/) {
    ForEachRegion("/proc/self/smaps_rollup", [](const Region& all) {
      const auto tables = static_cast<int64_t>(g_recorder.storage.UsedBytes());
      g_footprint_meter.OnSharingMeasured(
          std::min(all.anonymous_bytes - all.private_dirty_bytes + tables, all.anonymous_bytes));
    });
  });
}

void Sampler::AfterForkInChild(Header& process) {
  policy_ = {};
  for (const auto kept : kKeptBreakdowns) (process.*kept).Set({});
  if (readings_ != nullptr) readings_->AfterForkInChild();
  for (OptionalInt* own :
       {&process.highest_seen_rss_bytes, &process.highest_seen_anonymous_bytes,
        &process.highest_shared_file_bytes, &process.shared_file_bytes, &process.unshared_bytes}) {
    *own = {};
  }
  process.fork_ticks.Set(static_cast<int64_t>(g_recorder.clock.Ticks()));
  g_footprint_meter.AfterForkInChild(process);
}

void Sampler::OnMoment(Moment moment) {
  const uint64_t models =
      IsLoadOrEnd(moment) || NeedsWholeScan(moment) ? g_recorder.storage.Count(Table::kModels) : 0;
  const bool has_new_model = models > Load(described_models_) && !IsInsideInvoke();
  Header& header = g_recorder.header();
  // A process that may never write a result does not pay for one. Making the files is all the work
  // that one call may get.
  if (!IsWritingResults()) {
    if (!HasBecomeWorthACapture(moment) || moment != Moment::kExit) return;
    g_footprint_meter.MeasureAtEnd(header);
  }
  if (!has_new_model && !policy_.IsReadingDue(moment, header.totals.all, g_recorder.clock) &&
      !(moment == Moment::kInvokeEnded && g_footprint_meter.IsDueAfterInvoke(header) &&
        ReadFootprintAlone(moment))) {
    if (DoesCheckpointWantStep()) TendCapture(moment, false);
    return;
  }
  bool has_stepped = false;
  {
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock.owns_lock() && !NeedsWholeScan(moment) && !has_new_model) return;
    if (!lock.owns_lock()) lock.lock();
    ApplyDeferredMappings();
    g_thread.recorder.Publish(g_recorder);
    g_recorder.clock.Calibrate(header);
    Store(g_monitor.next_growth_bytes, NextGrowthAfter(Load(header.totals.all.peak_bytes)));
    const auto take = [&](Readings& readings) {
      if (has_new_model && models > described_models_) {
        RecordModelSurroundings(static_cast<uint32_t>(described_models_));
        Store(described_models_, models);
      }
      has_stepped = readings.Take(moment, has_new_model);
    };
    if (!IsTrivialExit(moment, header)) WithReadings(take);
  }
  TendCapture(moment, has_stepped);
  AnnounceTrouble();
}

}  // namespace tfmon
