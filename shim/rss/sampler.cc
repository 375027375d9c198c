#include "shim/rss/sampler.h"

#include <sys/stat.h>

#include <algorithm>
#include <new>
#include <utility>

#include "hooks/heap/mappings.h"
#include "shim/heap/private_heap.h"
#include "shim/output/results.h"
#include "shim/rss/advice_facts.h"
#include "shim/rss/known_memory.h"
#include "shim/rss/memory_limits.h"
#include "shim/rss/rss_breakdown.h"
#include "shim/rss/watermarks.h"

namespace tfmon {

constinit Sampler g_sampler{};

namespace {

constexpr uint64_t kLookNanoseconds = 20'000'000;

int64_t NextGrowthAfter(int64_t peak_bytes) {
  return peak_bytes + std::max<int64_t>(peak_bytes / 25, 2 << 20);
}

}  // namespace

void Sampler::RecordUsage() {
  const MemoryUsage usage = GetMemoryUsage(g_monitor.is_on_glibc_heap);
  if (usage.mem_footprint_kb == MemoryUsage::kNotKnown) return;
  EventBuffer::AddUsage(g_recorder.storage, g_recorder.clock, usage);
}

void Sampler::SampleBreakdown(Breakdown breakdown, uint64_t start) {
  const bool is_needed =
      breakdown.moment == Moment::kExit || breakdown.moment == Moment::kRequested;
  const int64_t peak_before = Load(g_recorder.header().totals.all.peak_bytes);
  std::optional<AdviceFacts> advice_facts;
  try {
    const AllowBadAlloc allow_bad_alloc;
    advice_facts.emplace();
    const KnownMemory known = GatherKnownMemory(g_recorder, g_monitor, PrivateHeapMappings());
    PageMap pages;
    RssSplitter splitter(known, pages, breakdown);
    const auto add = [&](const Region& region) {
      splitter.Add(region);
      advice_facts->Add(region);
    };
    if (!ForEachRegion("/proc/self/smaps", add)) return;
    if (splitter.is_torn() && !is_needed) return;
    if (!splitter.Finish()) g_recorder.storage.Note(Limitation::kPagesUnknown);
    if (splitter.has_zero_pages_among_shared())
      g_recorder.storage.Note(Limitation::kZeroPagesUnknown);
  } catch (const std::bad_alloc&) {
    return;
  }
  // Blocks that other threads got meanwhile would pass for free memory.
  const Level& after = g_recorder.header().totals.all;
  const int64_t most =
      Load(after.peak_bytes) > peak_before ? Load(after.peak_bytes) : Load(after.live_bytes);
  const int64_t unsure =
      std::clamp<int64_t>(most - breakdown.live_bytes, 0, breakdown[Part::kAllocatorFree].resident);
  if (unsure > breakdown.rss_bytes / 20 && !is_needed) return;
  policy_.Keep(g_recorder.header(), breakdown, start, MonotonicNanoseconds());
  if (g_recorder.header().near_peak.Get().ticks == breakdown.ticks) advice_facts->Record();
}

void Sampler::RecordRoom(int64_t mapped_bytes, int64_t resident_bytes, Moment moment) {
  if (resident_bytes == 0 || !HasRoomFor(sizeof(Fact))) return;
  if (!limits_) limits_ = ReadMemoryLimits();
  for (uint32_t kind = 0; kind < kMemoryLimitCount; ++kind) {
    const int64_t bytes = (*limits_)[kind];
    if (bytes == 0) continue;
    Fact* limit = g_recorder.catalog.FindFact(FactKey::kLimitBytes, kind);
    Fact* room = g_recorder.catalog.FindFact(FactKey::kRoomBytes, kind);
    if (limit == nullptr || room == nullptr) return;
    const bool is_address_space = static_cast<MemoryLimit>(kind) == MemoryLimit::kAddressSpace;
    limit->value.Set(bytes);
    const int64_t unused = bytes - (is_address_space ? mapped_bytes : resident_bytes);
    // By its exit, a program may have freed what grew.
    const int64_t before = room->value.Get().value_or(INT64_MAX);
    if (unused < before || (unused > before && moment != Moment::kExit)) room->value.Set(unused);
  }
}

template <class Use>
void Sampler::WithSurroundings(Use use) {
  try {
    const AllowBadAlloc allow_bad_alloc;
    if (surroundings_ == nullptr) surroundings_ = new Surroundings;
    use(*surroundings_);
  } catch (const std::bad_alloc&) {
    return;
  }
}

void Sampler::OnMapped(size_t bytes, int file) {
  if (!IsWritingResults()) return;
  Header& header = g_recorder.header();
  if (file < 0) {
    const int64_t enough =
        std::max<int64_t>(header.highest_seen_rss_bytes.Get().value_or(0) / 50, 1 << 20);
    if (__atomic_add_fetch(&mapped_since_measuring_, bytes, __ATOMIC_RELAXED) < enough) return;
    Store(mapped_since_measuring_, 0);
    MeasureProcess(header);
  } else if (const std::unique_lock lock(mutex_, std::try_to_lock); lock.owns_lock()) {
    const NoCancellation no_cancellation;
    WithSurroundings([&](Surroundings& surroundings) {
      surroundings.OnSharedMapping(header, file, MonotonicNanoseconds());
    });
  }
}

void Sampler::AfterForkInChild(Header& process) {
  policy_ = {};
  for (const auto kept : kKeptBreakdowns) (process.*kept).Set({});
  delete std::exchange(surroundings_, nullptr);
  for (OptionalInt* own :
       {&process.highest_seen_rss_bytes, &process.highest_seen_anonymous_bytes,
        &process.highest_shared_file_bytes, &process.shared_file_bytes, &process.unshared_bytes}) {
    *own = {};
  }
  process.fork_ticks.Set(static_cast<int64_t>(g_recorder.clock.Ticks()));
  process.inherited_bytes.Set(MeasureProcess(process).anonymous_bytes);
}

void Sampler::Look(Moment moment) {
  const NoCancellation no_cancellation;
  Header& header = g_recorder.header();
  ApplyDeferredMappings();
  g_thread.recorder.Publish(g_recorder);
  g_recorder.clock.Calibrate(header);
  Store(g_monitor.next_growth_bytes, NextGrowthAfter(Load(header.totals.all.peak_bytes)));
  const Level level{Load(header.totals.all.live_bytes), Load(header.totals.all.peak_bytes)};
  policy_.OnLook(moment, level);

  // exit can be called by a signal handler that has interrupted malloc, which mallinfo would wait
  // for.
  if (const uint64_t now = MonotonicNanoseconds();
      moment != Moment::kExit && moment != Moment::kGrowth && policy_.IsUsageDue(now)) {
    RecordUsage();
    policy_.OnUsageRead(now, MonotonicNanoseconds());
  }
  const ProcessSize size = MeasureProcess(header);
  if (struct stat64 status{}; size.resident_bytes == 0 && stat64("/proc/self/statm", &status) != 0)
    g_recorder.storage.Note(Limitation::kProcUnreadable);
  WithSurroundings([&](Surroundings& surroundings) {
    surroundings.Look(header, size, MonotonicNanoseconds(), moment);
  });
  if (g_recorder.histories.growth_sampler.HasAny())
    RecordRoom(size.mapped_bytes, size.resident_bytes, moment);
  const Breakdown sketch{
      .ticks = g_recorder.clock.Ticks(),
      .invokes = Load(header.cycles.invokes),
      .rss_bytes = size.resident_bytes,
      .live_bytes = level.live_bytes,
      .live_interpreters = static_cast<uint32_t>(Load(header.cycles.interpreters_created) -
                                                 Load(header.cycles.interpreters_ended)),
      .moment = moment};
  if (const uint64_t now = MonotonicNanoseconds();
      policy_.IsWorthABreakdown(header, sketch, Load(g_monitor.is_active), now)) {
    SampleBreakdown(sketch, now);
  }
  policy_.LookAgainAt(g_recorder.clock.Ticks() + g_recorder.clock.RoughTicks(kLookNanoseconds));
}

void Sampler::OnMoment(Moment moment) {
  // A process that may never write a result does not pay for one.
  if (!policy_.IsWorthALook(moment, g_recorder.header().totals.all, g_recorder.clock) ||
      !IsWritingResults())
    return;
  {
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock.owns_lock() && moment != Moment::kExit && moment != Moment::kRequested) return;
    if (!lock.owns_lock()) lock.lock();
    Look(moment);
  }
  // The other moments are inside the allocator.
  if (moment == Moment::kInvokeEnded || moment == Moment::kInterpreterStarting)
    KeepCaptureInPlace();
  AnnounceTrouble();
}

}  // namespace tfmon
