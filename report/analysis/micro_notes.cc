#include "report/analysis/micro_notes.h"

#include "report/strings/units.h"

namespace tfmon::report {
namespace {

// By MicroDoubt.
constexpr auto kMicroDoubts = std::to_array<std::string_view>({
    "",
    "AllocateTensors had not succeeded in it. If it was too small, run once with a much larger one",
    "its model was gone, or this release of Micro lays its nodes out in another way. Keep the "
    "model "
    "until the arena is freed, or give its file to 'tfmon inspect' with --model",
    "its nodes do not fit the model that was given. Give the very file that the program loaded",
    "several models share it, and Micro remembers only the last one's plan. Read each alone",
    "its planner is neither Micro's greedy one nor its linear one",
    "its figures contradict each other. This release of Micro may lay it out in another way",
});
static_assert(kMicroDoubts.size() == static_cast<size_t>(MicroDoubt::kCheckFailed) + 1);

}  // namespace

void NoteMicro(Report& report) {
  const MicroFacts& micro = report.micro;
  if (!micro.IsPresent()) return;
  // A program may import Micro beside full TFLite, and use only that.
  if (micro.arenas.empty() && report.attached == Route::kNone) {
    report.notes.push_back({"micro_arena_unseen",
                            "This is TFLite Micro, and no arena was read. tfmon reads a heap block "
                            "of 4 KiB or more when "
                            "it is freed or the program exits. For a static arena, or any other, "
                            "run 'tfmon inspect PID' "
                            "while the program runs."});
  }
  for (const MicroArenaInfo& arena : micro.arenas) {
    if (arena.stored.doubt == MicroDoubt::kNone) continue;
    report.notes.push_back({"micro_arena_unread",
                            ("The smallest size of Micro's arena of " +
                             FormatCount(arena.stored.given_bytes) + " B is unknown: ")
                                    .append(kMicroDoubts[static_cast<size_t>(arena.stored.doubt)]) +
                                '.'});
  }
}

}  // namespace tfmon::report
