// Puts words to a stored breakdown of resident memory.
#include <algorithm>
#include <array>

#include "report/read/parts.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

struct PartName {
  const char* key;
  const char* title;
  bool is_inferred;
};

// A delegate's two parts are told apart by phase, the runtime from the application by who called,
// and the allocator's two by what is left of its pages.
constexpr std::array<PartName, kPartCount> kNames = {{
    {"model_mappings", "Model file mappings", false},
    {"delegate_setup", "Delegate set-up (packed weights)", true},
    {"delegate_workspace", "Delegate workspace", true},
    {"arenas", "Arenas", false},
    {"dynamic_tensors", "Dynamic tensors", false},
    {"kernel_state", "Kernel state and scratch", false},
    {"runtime", "Rest of the runtime", true},
    {"application_heap", "Application's heap", true},
    {"allocator_free", "Free, kept by the allocator", true},
    {"allocator_overhead", "Allocator's headers and padding", true},
    {"other_anonymous", "Other anonymous mappings", false},
    {"other_files", "Other file mappings", false},
    {"stacks", "Stacks", true},
    {"code_and_libraries", "Code and libraries", false},
    {"tfmon", "tfmon itself", false},
    {"unexplained", "Unexplained", false},
}};

std::string WhenOf(const Breakdown& stored) {
  const auto invokes = static_cast<int64_t>(stored.invokes);
  const std::string after = invokes != 0 ? " after " + FormatCountOf(invokes, "invoke") : "";
  switch (stored.moment) {
    case Moment::kInvokeEnded:
      return "after invoke " + FormatCount(invokes);
    case Moment::kInterpreterEnding:
      return "before an interpreter was destroyed";
    case Moment::kInterpreterStarting:
      return "before an interpreter was built" + after;
    case Moment::kModelFound:
      return "as an interpreter was built" + after;
    case Moment::kLargeBlock:
      return "before a large request" + after;
    case Moment::kRequested:
      return "at a dump" + after;
    case Moment::kSnapshot:
      return "at the snapshot";
    case Moment::kExit:
      return "at exit";
    case Moment::kGrowth:
      return "as the heap grew" + after;
    case Moment::kLargeFree:
      return "before a large free" + after;
    default:
      return "at a moment that this release does not know" + after;
  }
}

}  // namespace

std::optional<RssBreakdown> DescribeBreakdown(const Header& header, const Breakdown& stored) {
  if (stored.moment == Moment::kNever) return std::nullopt;
  RssBreakdown breakdown{.moment = WhenOf(stored),
                         .seconds = TimeScale(header).Seconds(stored.ticks),
                         .anonymous_bytes = stored.anonymous_bytes.Get(),
                         .pss_bytes = stored.pss_bytes.Get(),
                         .swapped_bytes = stored.swapped_bytes.Get(),
                         .private_bytes = stored.private_bytes.Get(),
                         .estimated_bytes = stored.estimated_bytes.Get().value_or(0)};
  if (header.route == Route::kKernels) {
    breakdown.moment +=
        ", with " + FormatCountOf(stored.live_interpreters, "interpreter") + " alive";
  }
  for (size_t index = 0; index < kPartCount; ++index) {
    breakdown.parts.push_back({static_cast<Part>(index), kNames[index].key, kNames[index].title,
                               stored.parts[index].resident, stored.parts[index].reserved,
                               kNames[index].is_inferred});
    breakdown.rss_bytes += stored.parts[index].resident;
  }
  if (breakdown.estimated_bytes > breakdown.rss_bytes / 100)
    breakdown.moment += "; " + FormatBytes(breakdown.estimated_bytes) + " is estimated";
  for (const auto& [part, detail, bytes] : stored.details) {
    if (detail != Detail::kNone && static_cast<size_t>(detail) < kDetailCount && part < kPartCount)
      breakdown.details.push_back(
          {static_cast<Part>(part), detail, bytes.resident, bytes.reserved});
  }
  std::stable_sort(
      breakdown.details.begin(), breakdown.details.end(),
      [](const auto& a, const auto& b) { return a.resident_bytes > b.resident_bytes; });
  return breakdown;
}

void ReadSnapshotFacts(Snapshot& snapshot, Facts& facts) {
  facts.held_blocks =
      snapshot.CopyItems<HeldBlocks>(snapshot.FactOf(FactKey::kHeldBlocks).value_or(0));
  for (HeldBlocks& held : facts.held_blocks) {
    if (held.model >= facts.models.size()) held.model = kNoModel;
    if (static_cast<size_t>(held.detail) >= kDetailCount) held.detail = Detail::kNone;
  }
  // CompiledModel's context does not show its threads, which only the library sees start.
  for (ModelInfo& model : facts.models) {
    const Api api = model.setup.api;
    if (api == Api::kCompiledModelPython || api == Api::kCompiledModelC ||
        api == Api::kCompiledModelCpp)
      model.setup.threads.reset();
  }
  const int64_t unknown = snapshot.FactOf(FactKey::kUnknownParts).value_or(0);
  const bool is_rss_known = !facts.Has(Limitation::kFromCore);
  if (!is_rss_known) facts.highest.rss_bytes.reset();
  for (auto* breakdown : {&facts.breakdown, &facts.latest_breakdown}) {
    if (!*breakdown) continue;
    (*breakdown)->is_rss_known = is_rss_known;
    std::vector<BreakdownPart>& parts = (*breakdown)->parts;
    for (BreakdownPart& part : parts) part.is_known = (unknown & BitOf(part.part)) == 0;
    parts[static_cast<size_t>(Part::kApplicationHeap)].title = "Other heap blocks";
  }
}

}  // namespace tfmon::report
