#include "inspect/snapshot.h"

#include "hooks/process/monitor.h"
#include "inspect/capture.h"
#include "inspect/heap/breakdown.h"
#include "inspect/heap/heap_walk.h"
#include "inspect/target/core.h"
#include "inspect/target/process.h"

namespace tfmon::inspect {

std::string TakeSnapshot(const SnapshotRequest& request) {
  const std::unique_ptr<Target> target =
      request.pid ? OpenProcess(*request.pid) : OpenCore(request.path, request.show_progress);
  std::string output = ChooseOutput(*target, request.output);
  HeapIndex heap(*target);
  WalkOutcome walk;
  if (target->identity().word_bytes == sizeof(uint64_t))
    walk =
        WalkHeap(*target, heap, [](uint64_t, std::span<const uint64_t>) {}, request.show_progress);
  target->CheckPresent();
  BeginCapture(*target);
  const Claims claims;
  if (walk.has_arena) g_recorder.header().host_allocator = g_recorder.catalog.InternName("glibc");
  RecordBreakdown(*target, BreakDown(*target, heap, claims, walk.has_arena && !walk.is_broken),
                  BitOf(Part::kKernelState) | BitOf(Part::kRuntime));
  const std::vector<HeldBlocks> blocks = SumHeldBlocks(*target, heap, claims);
  g_recorder.catalog.FindFact(FactKey::kHeldBlocks)
      ->value.Set(g_recorder.catalog.Intern(
          {reinterpret_cast<const char*>(blocks.data()), blocks.size() * sizeof(HeldBlocks)}));
  if (const int error = WriteCapture(output))
    throw TargetError("cannot write " + output + ": " + DescribeError(error));
  return output;
}

}  // namespace tfmon::inspect
