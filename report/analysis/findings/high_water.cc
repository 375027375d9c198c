// An arena or a delegate's workspace that stays large after the input has shrunk.
#include "report/model/names.h"
#include "report/strings/units.h"

namespace tfmon::report::findings::high_water {
namespace {

constexpr int64_t kLeastBytes = 256'000;

std::vector<Finding> Find(const Report& report) {
  std::vector<Finding> found;
  for (const Resizes& resizes : report.resizes) {
    for (const HighWater& kept : resizes.kept) {
      const int64_t bytes = kept.arena_bytes + kept.workspace_bytes;
      if (bytes < kLeastBytes) continue;
      std::string evidence = "After the input shrank from " + TextOf(kept.largest_input) + " to " +
                             TextOf(kept.later_input) + ", the arena kept " +
                             FormatBytes(kept.arena_bytes) + " more than it needs";
      const bool has_workspace = kept.workspace_bytes > 0;
      if (has_workspace) evidence += " and the delegate " + FormatBytes(kept.workspace_bytes);
      found.push_back(
          {.bytes = static_cast<double>(bytes),
           .owner = resizes.owner,
           .evidence = evidence + '.',
           .advice =
               std::string(has_workspace ? "Workspaces" : "Arenas") +
               " never shrink: build a new interpreter after a large input, or cap its size."});
    }
  }
  return found;
}

}  // namespace

extern const FindingKind kKind{
    .key = "high_water", .title = "Kept after a large input", .find = Find};

}  // namespace tfmon::report::findings::high_water
