#include "report/analysis/leaks/pace.h"

#include <algorithm>
#include <array>

#include "buffer/os/padding.h"
#include "report/analysis/leaks/thresholds.h"
#include "report/strings/units.h"

namespace tfmon::report::leaks {
namespace {

constexpr double kHour = 3600;
constexpr double kDay = 24 * kHour;

std::string TextOf(const Room& room) {
  constexpr std::array kWhose = {"the device's ", "the cgroup's limit of ",
                                 "the limit on address space of "};
  return kWhose[static_cast<size_t>(room.limit)] + FormatBytes(room.limit_bytes);
}

// The share of a leak's address space by which the footprint rose meanwhile. None if the leak is
// too small for the kernel's figure to show it.
std::optional<double> ResidentShareOf(const Facts& facts, const Fit& fit) {
  const double bytes = fit.rate * (fit.to - fit.from);
  const TimeSeries& series = facts.footprint.over_time;
  if (bytes < 4 * kLeastBytesInFootprint || series.windows.empty()) return std::nullopt;
  const TimeSeries& over_invokes = facts.footprint.over_invokes;
  const bool has_invokes = fit.axis == AxisKind::kInvokes
                               ? !over_invokes.windows.empty()
                               : fit.axis == AxisKind::kLoads && over_invokes.span >= fit.to;
  const double rise =
      has_invokes ? over_invokes.Highest() - over_invokes.windows[0].low
                  : static_cast<double>(facts.footprint.bytes.value_or(0)) - series.windows[0].low;
  // A leak first fills the memory that the allocator had free.
  const double share = rise / bytes;
  if (share < kHeaderShare || rise < kLeastBytesInFootprint) return 0;
  return share > kLeastTouchedShare ? 1 : share;
}

void AddPaceOf(const Facts& facts, Finding& finding) {
  const double heap = finding.heap_bytes_a_second;
  const double address_space = heap + finding.mapped_bytes_a_second;
  if (address_space <= 0 || !finding.fit) return;
  const std::optional<double> share = ResidentShareOf(facts, *finding.fit);
  const double resident = finding.is_by_the_kernel ? address_space
                          : share                  ? *share * address_space
                                                   : heap;
  const bool is_resident = resident != 0;
  const double shown = is_resident ? resident : address_space;
  finding.bytes_per_hour = Rounded(shown * kHour);
  finding.evidence += " At this run's pace that is about " +
                      (shown * kHour < 10e6 ? FormatBytes(Rounded(shown * kDay)) + " a day"
                                            : FormatBytes(Rounded(shown * kHour)) + " an hour");
  if (!is_resident) {
    finding.evidence += " of address space";
  } else if (resident < address_space) {
    finding.evidence += " of pages that are touched";
  } else if (heap > finding.mapped_bytes_a_second) {
    finding.evidence += " with the allocator's padding";
  }

  const Room* first = nullptr;
  for (const Room& room : facts.rooms) {
    const double rate = room.limit == MemoryLimit::kAddressSpace ? address_space : resident;
    if (rate == 0) continue;
    const double seconds = std::max(0.0, static_cast<double>(room.unused_bytes)) / rate;
    if (finding.seconds_left && *finding.seconds_left <= seconds) continue;
    finding.seconds_left = seconds;
    first = &room;
  }
  if (first != nullptr && facts.end.is_out_of_memory != true) {
    const double seconds = finding.seconds_left.value_or(0);
    finding.evidence += ", which fills " + TextOf(*first) + " in about " +
                        (seconds < 2 * kDay ? FormatSeconds(seconds)
                                            : FormatCountOf(Rounded(seconds / kDay), "day"));
  }
  finding.evidence += '.';
}

}  // namespace

// Allocators other than glibc's round up, and have no header.
double PaddedShareOf(const Facts& facts, const Trend& trend) {
  if (trend.blocks < 1) return 1;
  const int64_t bytes = std::max<int64_t>(1, Rounded(trend.bytes / trend.blocks));
  const int64_t padding = facts.host_allocator == "glibc"
                              ? GlibcPaddingOf(bytes, facts.pointer_bytes)
                              : -bytes & (bytes <= 8 ? 7 : 15);
  return 1 + static_cast<double>(padding) / static_cast<double>(bytes);
}

double CyclesInASecond(const AxisSeries& axis) {
  if (axis.kind == AxisKind::kIdleTime) return 1;
  return axis.seconds > 0 ? (axis.cycles - 1) / axis.seconds : 0;
}

void AddPace(const Facts& facts, std::vector<Finding>& findings) {
  for (Finding& finding : findings) AddPaceOf(facts, finding);
}

}  // namespace tfmon::report::leaks
