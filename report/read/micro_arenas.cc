// Reads the arenas of TFLite Micro, and sums its two tables from them.
#include <algorithm>

#include "report/read/parts.h"

namespace tfmon::report {
namespace {

MicroArenaInfo DescribeMicroArena(Snapshot& snapshot, BlobId blob) {
  MicroArenaInfo arena;
  MicroArena& stored = arena.stored;
  snapshot.Copy(blob).copy(reinterpret_cast<char*>(&stored), sizeof stored);
  arena.model_name = snapshot.Copy(stored.model_name);
  for (const MicroOp& op : snapshot.CopyItems<MicroOp>(stored.ops))
    arena.ops.push_back({op, snapshot.Copy(op.name)});
  for (const MicroTensor& tensor : snapshot.CopyItems<MicroTensor>(stored.tensors))
    arena.tensors.push_back({tensor, snapshot.Copy(tensor.name)});
  // A newer writer may have added to either enumeration.
  stored.doubt = std::min(stored.doubt, MicroDoubt::kCheckFailed);
  if (stored.stage > MicroStage::kPreparing) stored.stage = MicroStage::kPlanning;
  if (stored.doubt != MicroDoubt::kNone) stored.smallest_bytes = kUnknown;
  for (int32_t* op : {&stored.fullest_op, &stored.prepared_op}) {
    if (*op < 0 || *op >= std::ssize(arena.ops)) *op = -1;
  }
  return arena;
}

// The sum is unknown if any part is. An arena that was too small to hold its model has no part.
template <class Figure>
int64_t SumOverArenas(const std::vector<MicroArenaInfo>& arenas, Figure figure) {
  int64_t sum = kUnknown;
  for (const MicroArenaInfo& arena : arenas) {
    if (arena.stored.doubt == MicroDoubt::kUnfinished) continue;
    if (!MicroArenaInfo::IfKnown(figure(arena.stored))) return kUnknown;
    sum = std::max<int64_t>(sum, 0) + figure(arena.stored);
  }
  return sum;
}

}  // namespace

void ReadMicroArenas(Snapshot& snapshot, Facts& facts) {
  MicroFacts& micro = facts.micro;
  if (const auto path = snapshot.FactOf(FactKey::kMicroRuntime))
    micro.runtime_path = snapshot.Copy(*path);
  for (uint32_t place = 0; place < kMostMicroArenas; ++place) {
    const std::optional<int64_t> blob = snapshot.FactOf(FactKey::kMicroArena, place);
    if (!blob) break;
    micro.arenas.push_back(DescribeMicroArena(snapshot, *blob));
  }
  if (micro.arenas.empty()) return;
  const auto sum = [&](int64_t MicroArena::* member) {
    return MicroArenaInfo::IfKnown(
        SumOverArenas(micro.arenas, [member](const MicroArena& arena) { return arena.*member; }));
  };
  micro.head_bytes = sum(&MicroArena::head_bytes);
  micro.tail_bytes = sum(&MicroArena::tail_bytes);
  micro.smallest_bytes = sum(&MicroArena::smallest_bytes);
  micro.total_bytes.reset();
  if (micro.head_bytes && micro.tail_bytes)
    micro.total_bytes = *micro.head_bytes + *micro.tail_bytes;
  micro.memory_bytes = micro.total_bytes.value_or(0);
  for (size_t kind = 0; kind < kAllocationKindCount; ++kind) {
    KindUsage usage{};
    for (const auto member :
         {&KindUsage::used_bytes, &KindUsage::requested_bytes, &KindUsage::count}) {
      usage.*member = SumOverArenas(
          micro.arenas, [&](const MicroArena& arena) { return arena.kinds[kind].*member; });
    }
    micro.kinds[kind] = usage;
  }
}

}  // namespace tfmon::report
