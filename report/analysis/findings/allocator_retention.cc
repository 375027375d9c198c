// Memory that was freed, but that the allocator keeps resident.
#include <algorithm>

#include "report/analysis/remedies/wording.h"
#include "report/model/owners.h"
#include "report/strings/units.h"

namespace tfmon::report::findings::allocator_retention {
namespace {

constexpr int64_t kLeastBytes = 16'000'000;

std::vector<Finding> Find(const Report& report) {
  const auto [freed_bytes, live_bytes, rss_bytes, interpreters_bytes] = report.retention;
  // Memory that the next interpreter is about to use again is not a fault.
  int64_t working_bytes = 0;
  for (const Owner& owner : report.owners) {
    if (owner.IsOp() || owner.kind == OwnerKind::kSubgraph) working_bytes += PeakOf(owner);
  }
  working_bytes = std::min(working_bytes, report.total.peak_bytes);
  const int64_t needless_bytes =
      freed_bytes - std::max<int64_t>(0, working_bytes - interpreters_bytes);
  // Any allocator keeps some. It matters when it is a good part of the process.
  if (!report.counts_are_whole ||
      needless_bytes < std::max({kLeastBytes, rss_bytes / 8, working_bytes / 2})) {
    return {};
  }
  return {{.bytes = static_cast<double>(freed_bytes),
           .is_outside_tflite = true,
           .evidence = "Of " + FormatBytes(rss_bytes) + " resident, about " +
                       FormatBytes(freed_bytes) + " had been freed, and only " +
                       FormatBytes(live_bytes) + " was in live blocks.",
           .advice = advice::TrimAllocator(report).how}};
}

}  // namespace

extern const FindingKind kKind{
    .key = "allocator_retention", .title = "Freed but still resident", .find = Find};

}  // namespace tfmon::report::findings::allocator_retention
