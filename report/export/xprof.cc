// The events that TFLite's own profiler build sends to XProf, and the heap's beside them.
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <unordered_map>
#include <utility>

#include "report/export/event_walk.h"
#include "report/export/exports.h"
#include "report/export/wording.h"
#include "report/export/xplane_writer.h"
#include "report/model/names.h"
#include "report/strings/escape.h"

namespace tfmon::report {
namespace {

using Id = XPlaneWriter::Id;
using Stats = XPlaneWriter::Stats;

constexpr std::array<const char*, kAllocatorCount> kAllocatorNames = {"heap", "_tflite_arena",
                                                                      "_tflite_native_dynamic"};
constexpr const char* kBlocksWithoutEvents = "(blocks without events)";
constexpr size_t kMaxFollowedBlocks = 1'000'000;
// 104 days: the most that 64 bits of picoseconds hold, with room for ties.
constexpr int64_t kLargestInPicoseconds = 9'000'000'000'000'000;

int64_t Picoseconds(int64_t nanoseconds) {
  return std::clamp<int64_t>(nanoseconds, 0, kLargestInPicoseconds) * 1000;
}

// XProf's table of the peak lists the blocks whose events it saw, and calls the remainder "unused
// preallocated device memory". This works that remainder out, so that it can have its true name.
struct PeakRemainder {
  std::unordered_map<uint64_t, int64_t> live_blocks;  // Their bytes, by address.
  int64_t bytes_in_live_blocks = 0;
  bool has_overflowed = false;
  int64_t peak_bytes = 0;
  int64_t picoseconds = 0;
  int64_t bytes = 0;

  void Follow(const TimelineEvent& event, int64_t now) {
    if (event.type == EventType::kAllocation) {
      has_overflowed |= live_blocks.size() >= kMaxFollowedBlocks;
      if (!has_overflowed) live_blocks[event.address] = event.bytes;
      bytes_in_live_blocks += event.bytes;
    } else if (event.type == EventType::kDeallocation && live_blocks.erase(event.address) > 0) {
      bytes_in_live_blocks -= event.bytes;
    }
    if (event.live_bytes < peak_bytes) return;
    peak_bytes = event.live_bytes;
    picoseconds = now;
    bytes = has_overflowed ? 0 : peak_bytes - bytes_in_live_blocks;
  }
};

class XprofExport {
 public:
  XprofExport(const OpenCapture& capture, std::ostream& out)
      : report_(capture.report),
        window_(WindowOf(capture)),
        labels_(DistinctLabels(report_)),
        plane_(out) {}

  void Add(TimelineEvent event) {
    if (IsSpan(event.type)) {
      AddSpan(event);
      return;
    }
    // The hooks give a growing arena's old and new buffers one id, and both are live for a moment.
    if (event.allocator == Allocator::kArena && report_.attached == Route::kHooks) {
      event.address ^= static_cast<uint64_t>(event.bytes) << 32;
    }
    // XProf orders by time alone. Steps of two leave room for the remainder.
    now_ = std::max(now_ + 2, Picoseconds(event.nanoseconds - window_.begin));
    PeakRemainder& remainder = remainders_[static_cast<size_t>(event.allocator)];
    if (event.ends_gap) ForgetBlocks(event, remainder);
    remainder.Follow(event, now_);
    const bool is_level = event.type == EventType::kLevel;
    AddMemoryEvent(event, is_level ? kBlocksWithoutEvents : labels_[event.owner], now_,
                   is_level && event.nanoseconds >= window_.end
                       ? report_[event.allocator].peak_bytes
                       : remainder.peak_bytes);
  }

  void Finish(const Caveats& caveats) {
    for (const Allocator allocator : kAllocators) {
      const PeakRemainder& remainder = remainders_[static_cast<size_t>(allocator)];
      if (remainder.bytes <= 0) continue;
      // XProf takes the lifetime's peak from the last event in the file, whatever its time.
      AddMemoryEvent({.type = EventType::kAllocation,
                      .allocator = allocator,
                      .live_bytes = remainder.peak_bytes,
                      .bytes = remainder.bytes},
                     kBlocksWithoutEvents, remainder.picoseconds + 1,
                     report_[allocator].peak_bytes);
    }
    Caveats warnings;
    for (const std::string& caveat : caveats) warnings.push_back(ForTerminal(caveat));
    plane_.Finish(ProcessLabel(report_), warnings);
  }

 private:
  // Any live block may have been freed in the gap, so from here on they are part of the remainder.
  void ForgetBlocks(TimelineEvent event, PeakRemainder& remainder) {
    event.type = EventType::kDeallocation;
    for (const auto& [address, bytes] : std::exchange(remainder.live_blocks, {})) {
      event.address = address;
      event.bytes = bytes;
      AddMemoryEvent(event, kBlocksWithoutEvents, now_,
                     std::max(remainder.peak_bytes, event.live_bytes));
      now_ += 2;
    }
    remainder.bytes_in_live_blocks = 0;
  }

  void AddMemoryEvent(const TimelineEvent& event, const std::string& owner, int64_t picoseconds,
                      int64_t peak_bytes) {
    // A level is written as a free of nothing, which moves the curve and stays out of the peak's
    // table.
    const bool is_allocation = event.type == EventType::kAllocation;
    const bool is_level = event.type == EventType::kLevel;
    const bool is_tensor = event.allocator == Allocator::kDynamic && event.address != 0;
    const int64_t bytes = is_level ? 0 : event.bytes;
    const Id holder =
        plane_.StatName(is_tensor ? owner + ':' + ForTerminal(event.tensor_name) : owner);
    plane_.AddEvent(
        {XPlaneWriter::kMemoryLine, is_allocation ? allocation_ : deallocation_, picoseconds},
        [&](Stats stats) {
          stats.SharedText(allocator_name_, allocators_[static_cast<size_t>(event.allocator)]);
          stats.Number(bytes_allocated_, event.live_bytes);
          stats.Number(peak_bytes_in_use_, peak_bytes);
          stats.Number(requested_bytes_, is_allocation ? bytes : 0);
          stats.Number(allocation_bytes_, bytes);
          stats.Number(addr_, static_cast<int64_t>(event.address));
          stats.SharedText(tf_op_, holder);
          stats.Text(shape_, is_tensor ? TextOf(event.shape) : "");
        });
  }

  Id SpanName(const TimelineEvent& event) {
    const Owner& owner = report_.owners[event.owner];
    if (event.type == EventType::kOpInvoke) {
      // "name:type" is how XProf knows an op.
      const std::string type = ForTerminal(owner.name);
      return plane_.EventName(type + ':' + type, type);
    }
    if (event.type != EventType::kScope && event.type != EventType::kGeneral) {
      return plane_.EventName(ForTerminal(LabelOf(owner)));
    }
    // The prefix keeps a scope called "MemoryAllocation" from being taken for one.
    const std::string name = ForTerminal(event.type == EventType::kScope ? owner.name : event.tag);
    return plane_.EventName("scope " + name, name);
  }

  void AddSpan(const TimelineEvent& event) {
    const Owner& owner = report_.owners[event.owner];
    const int64_t duration =
        event.duration_nanoseconds.value_or(std::max<int64_t>(window_.end - event.nanoseconds, 0));
    plane_.AddEvent({event.thread, SpanName(event), Picoseconds(event.nanoseconds - window_.begin),
                     Picoseconds(duration)},
                    [&](Stats stats) {
                      if (!event.duration_nanoseconds) stats.Number(unfinished_, 1);
                      if (event.type == EventType::kGeneral || owner.subgraph < 0) return;
                      stats.Number(model_index_, owner.model);
                      stats.Number(subgraph_index_, owner.subgraph);
                      if (owner.IsOp()) {
                        stats.Number(node_index_, owner.node);
                        stats.Number(is_eager_, 0);
                      } else {
                        stats.Text(subgraph_name_, ForTerminal(owner.name));
                      }
                    });
  }

  const Report& report_;
  const TimeWindow window_;
  const std::vector<std::string> labels_;
  XPlaneWriter plane_;
  int64_t now_ = 0;
  std::array<PeakRemainder, kAllocatorCount> remainders_;

  const Id allocation_ = plane_.EventName("MemoryAllocation");
  const Id deallocation_ = plane_.EventName("MemoryDeallocation");
  const Id allocator_name_ = plane_.StatName("allocator_name");
  const Id bytes_allocated_ = plane_.StatName("bytes_allocated");
  const Id peak_bytes_in_use_ = plane_.StatName("peak_bytes_in_use");
  const Id requested_bytes_ = plane_.StatName("requested_bytes");
  const Id allocation_bytes_ = plane_.StatName("allocation_bytes");
  const Id addr_ = plane_.StatName("addr");
  const Id tf_op_ = plane_.StatName("tf_op");
  const Id shape_ = plane_.StatName("shape");
  const Id is_eager_ = plane_.StatName("is_eager");
  const Id model_index_ = plane_.StatName("model_index");
  const Id subgraph_index_ = plane_.StatName("subgraph_index");
  const Id subgraph_name_ = plane_.StatName("subgraph_name");
  const Id node_index_ = plane_.StatName("node_index");
  const Id unfinished_ = plane_.StatName("unfinished");
  const std::array<Id, kAllocatorCount> allocators_ = {plane_.StatName(kAllocatorNames[0]),
                                                       plane_.StatName(kAllocatorNames[1]),
                                                       plane_.StatName(kAllocatorNames[2])};
};

}  // namespace

Caveats ExportXprof(const OpenCapture& capture, std::ostream& out, const ExportOptions& options) {
  XprofExport xprof(capture, out);
  Caveats caveats =
      WalkEvents(capture, out, options, [&](const TimelineEvent& event) { xprof.Add(event); });
  xprof.Finish(caveats);
  return caveats;
}

std::filesystem::path XprofFileUnder(const std::filesystem::path& directory, const Report& report) {
  if (directory.native().ends_with(".xplane.pb")) return directory;
  // XProf reads the host's name up to the first dot.
  std::string program = report.program.empty() ? "program" : report.program.substr(0, 64);
  if (!report.label.empty()) program += '_' + report.label.substr(0, 64);
  std::replace_if(
      program.begin(), program.end(), [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  // XProf caches what it has read beside the file, so each state of each process is its own run.
  const std::string run = fmt::format("{}_{}_{}_{}", program, report.pid,
                                      report.started_unix_nanoseconds / 1'000'000'000,
                                      report.events.kept + report.events.lost);
  return directory / "plugins" / "profile" / run / (program + ".xplane.pb");
}

}  // namespace tfmon::report
