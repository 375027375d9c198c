// The library's side of a tfmon_measure.
#include <algorithm>
#include <cstring>
#include <memory>
#include <new>
#include <string>

#include "hooks/heap/measuring.h"
#include "hooks/profiler/api_call.h"
#include "report/engine.h"
#include "shim/heap/private_heap.h"

namespace tfmon {
namespace {

constexpr const char* kPaused =
    "counting was paused, so blocks were missed: resume it before the measure, and do not pause "
    "inside";
constexpr const char* kNoMemory = "tfmon ran out of memory for following the blocks";

struct Handle {
  Measure measure;
  bool is_open = true;
  bool had_paused = false;  // The process, at any time before.
  std::string text;
};

void Give(const tfmon_measure& result, tfmon_measure* to, size_t size) {
  std::memcpy(to, &result, std::min(size, sizeof result));
}

tfmon_measure Failure(Handle* handle, const char* error) {
  return {handle, error, INT64_MAX, INT64_MAX, TFMON_LEAKS_UNKNOWN};
}

// With the ledger locked.
void FollowEveryBlockIfNeeded() {
  const Lock lock(g_recorder.blocks.mutex());
  g_recorder.blocks.SetSlow(g_measures.AreOn());
}

tfmon_measure Open() {
  if (g_recorder.storage.HasNoted(Limitation::kMallocUnseen))
    return Failure(nullptr, "tfmon does not see this program's malloc: preload libtfmon.so first");
  if (g_recorder.IsPaused()) return Failure(nullptr, kPaused);
  if (!HasRoomFor(sizeof(Handle))) return Failure(nullptr, kNoMemory);
  auto* handle = new Handle;
  handle->had_paused = g_recorder.storage.HasNoted(Limitation::kWasPaused);
  const Lock lock(g_recorder.ledger);
  g_measures.Begin(handle->measure);
  FollowEveryBlockIfNeeded();
  return Failure(handle, "the measure has not ended: call tfmon_measure_end");
}

void Begin(tfmon_measure* measure, size_t size) {
  tfmon_measure result =
      Failure(nullptr, "tfmon is loaded, but is not recording: see its messages");
  HandleApiCall([&](ThreadState& /*thread*/) {
    result = Open();
    return 0;
  });
  Give(result, measure, size);
}

// With the ledger locked.
void Settle(Handle& handle, bool ends) {
  if (!handle.is_open) return;
  // Another process may have set the switch.
  if (g_recorder.IsPaused() ||
      g_recorder.storage.HasNoted(Limitation::kWasPaused) != handle.had_paused) {
    handle.measure.was_paused = true;
  }
  if (!ends) return Measures::BringUpToDate(handle.measure);
  g_measures.End(handle.measure);
  handle.is_open = false;
  FollowEveryBlockIfNeeded();
}

const char* ErrorOf(const Measure& measure) {
  return measure.was_paused ? kPaused : measure.lost_blocks ? kNoMemory : nullptr;
}

void Read(tfmon_measure* measure, size_t size, int ends) {
  auto* handle = static_cast<Handle*>(measure->handle);
  tfmon_measure result = Failure(handle, "tfmon has stopped recording in this process");
  HandleApiCall([&](ThreadState& /*thread*/) {
    const Lock lock(g_recorder.ledger);
    Settle(*handle, ends != 0);
    const Measure& figures = handle->measure;
    result = Failure(handle, ErrorOf(figures));
    if (result.error != nullptr) return 0;
    const report::Leaks answer = report::LeakVerdictOf(figures).answer;
    result = {handle, nullptr, figures.peak_bytes, figures.live_bytes,
              answer == report::Leaks::kFound  ? TFMON_LEAKS_FOUND
              : answer == report::Leaks::kNone ? TFMON_LEAKS_NONE
                                               : TFMON_LEAKS_UNKNOWN};
    return 0;
  });
  Give(result, measure, size);
}

std::string Render(Handle& handle, bool as_json) {
  // The thread's stack may be tiny.
  std::unique_ptr<Measure> measure;
  {
    const Lock lock(g_recorder.ledger);
    Settle(handle, false);
    measure = std::make_unique<Measure>(handle.measure);
  }
  if (const char* error = ErrorOf(*measure)) return error;
  const auto snapshot = std::make_unique<report::Snapshot>(g_recorder.storage, &g_recorder.ledger);
  const auto names = report::ReadFacts(*snapshot, true);
  for (const auto& [source, share] : measure->shares)
    report::ReadPythonFunction(*snapshot, source.line, *names);
  return as_json ? report::RenderMeasureAsJson(*names, *measure)
                 : report::RenderMeasure(*names, *measure);
}

const char* Report(void* opaque, int as_json) {
  Handle& handle = *static_cast<Handle*>(opaque);
  const int has_text = HandleApiCall([&](ThreadState& /*thread*/) {
    try {
      const AllowBadAlloc allow_bad_alloc;
      handle.text = Render(handle, as_json != 0);
      return 1;
    } catch (const std::bad_alloc&) {
      return 0;
    }
  });
  return has_text != 0 ? handle.text.c_str() : "tfmon could not make the report";
}

void Discard(void* opaque) {
  HandleApiCall([&](ThreadState& /*thread*/) {
    const std::unique_ptr<Handle> handle(static_cast<Handle*>(opaque));
    const Lock lock(g_recorder.ledger);
    Settle(*handle, true);
    return 0;
  });
}

int64_t ParseLimit(const char* text) {
  const InsideTfmon inside(g_thread);
  const std::optional<uint64_t> bytes = report::ParseSize(text);
  return bytes && *bytes <= INT64_MAX ? static_cast<int64_t>(*bytes) : -1;
}

}  // namespace
}  // namespace tfmon

extern "C" TFMON_EXPORT const tfmon_measure_api tfmon_measure_api_v1 = {
    tfmon::Begin, tfmon::Read, tfmon::Report, tfmon::Discard, tfmon::ParseLimit};
