#include "report/analysis/leaks/pace.h"

#include <algorithm>
#include <array>

#include "buffer/os/padding.h"
#include "report/strings/units.h"

namespace tfmon::report::leaks {
namespace {

constexpr double kHour = 3600;
constexpr double kDay = 24 * kHour;

// By the average block. Other allocators round up, and have no header.
double PaddedShareOf(const Report& report, const Judgement& judgement) {
  if (judgement.blocks < 1) return 1;
  const int64_t bytes = std::max<int64_t>(1, Rounded(judgement.bytes / judgement.blocks));
  const int64_t padding = report.host_allocator == "glibc"
                              ? GlibcPaddingOf(bytes, report.pointer_bytes)
                              : -bytes & (bytes <= 8 ? 7 : 15);
  return 1 + static_cast<double>(padding) / static_cast<double>(bytes);
}

// 0 if the run does not tell.
double CyclesInASecond(const AxisSeries& axis) {
  if (axis.kind == AxisKind::kIdleTime) return 1;
  return axis.seconds > 0 ? (axis.cycles - 1) / axis.seconds : 0;
}

std::string TextOf(const Room& room) {
  constexpr std::array kWhose = {"the device's ", "the cgroup's limit of ",
                                 "the limit on address space of "};
  return kWhose[static_cast<size_t>(room.limit)] + FormatBytes(room.limit_bytes);
}

}  // namespace

void AddPace(const Report& report, std::span<const Growth> parts, Finding& finding) {
  double heap = 0;  // Bytes a second.
  double mapped = 0;
  for (const Growth& part : parts) {
    const double rate = part.judgement.rate * CyclesInASecond(*part.axis);
    if (part.account == nullptr || part.account->kind == AccountKind::kHeap) {
      heap += rate * PaddedShareOf(report, part.judgement);
    } else {
      mapped += rate;
    }
  }
  const double all = heap + mapped;
  if (all <= 0) return;
  finding.bytes_per_hour = Rounded(all * kHour);
  finding.evidence += " At this run's pace that is about " +
                      (all * kHour < 10e6 ? FormatBytes(Rounded(all * kDay)) + " a day"
                                          : FormatBytes(Rounded(all * kHour)) + " an hour");
  if (heap > mapped) finding.evidence += " with the allocator's padding";

  // Mappings need not be resident, and resident memory may grow elsewhere too: these are bounds.
  const Room* first = nullptr;
  for (const Room& room : report.rooms) {
    const bool is_address_space = room.limit == MemoryLimit::kAddressSpace;
    if (!is_address_space && heap < mapped) continue;
    const double seconds =
        std::max(0.0, static_cast<double>(room.unused_bytes)) / (is_address_space ? all : heap);
    if (finding.seconds_left && *finding.seconds_left <= seconds) continue;
    finding.seconds_left = seconds;
    first = &room;
  }
  if (first != nullptr) {
    const double seconds = finding.seconds_left.value_or(0);
    finding.evidence += ", which fills " + TextOf(*first) + " in about " +
                        (seconds < 2 * kDay ? FormatSeconds(seconds)
                                            : FormatCountOf(Rounded(seconds / kDay), "day"));
  }
  finding.evidence += '.';
}

}  // namespace tfmon::report::leaks
