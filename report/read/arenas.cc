// Reads each subgraph's arenas, and sums TFLite Micro's two tables.
#include <algorithm>

#include "report/read/parts.h"

namespace tfmon::report {
namespace {

// The kinds that full TFLite keeps in its persistent arena; the others are on the heap.
bool IsInArena(size_t kind) { return kind == kPersistentBuffers || kind == kVariables; }

Shape Checked(Shape shape) { return shape.rank <= Shape::kMaxRank ? shape : Shape{}; }

ArenaInfo Describe(Snapshot& snapshot, const Subgraph& record) {
  ArenaInfo arena{.owner = record.owner, .total_bytes = record.head_bytes + record.tail_bytes};
  if (record.inspection == Inspection::kNone) return arena;
  arena.head_bytes = record.head_bytes;
  arena.tail_bytes = record.tail_bytes;
  arena.head_bytes_before = record.head_bytes_before;
  arena.grew_after_invokes = static_cast<int64_t>(record.grew_after_invokes);
  arena.input_shape = Checked(record.input_shape);
  arena.fullest_node = record.fullest_node;
  arena.tensors_alive = static_cast<int>(record.arena_tensor_count);
  for (size_t rank = 0;
       rank < std::min<size_t>(record.arena_tensor_count, record.arena_tensors.size()); ++rank) {
    const ArenaTensor& tensor = record.arena_tensors[rank];
    arena.tensors.push_back({snapshot.Copy(tensor.name), Checked(tensor.shape), tensor.bytes,
                             snapshot.Copy(tensor.producer_name), tensor.producer_node,
                             tensor.is_scratch != 0});
  }
  return arena;
}

}  // namespace

void ReadArenas(Snapshot& snapshot, Facts& facts) {
  int64_t head_bytes = 0;
  int64_t tail_bytes = 0;
  bool knows_halves = facts.attached == Route::kKernels;
  bool knows_arenas = true;
  bool has_kinds = false;
  std::array<KindUsage, kAllocationKindCount> kinds{};
  for (const Subgraph& record : snapshot.Items<Table::kSubgraphs>()) {
    if (record.owner >= facts.owners.size()) continue;
    knows_arenas = knows_arenas && record.head_bytes >= 0;
    head_bytes += record.head_bytes;
    tail_bytes += record.tail_bytes;
    knows_halves =
        knows_halves && (record.inspection != Inspection::kNone || record.head_bytes == 0);
    has_kinds = has_kinds || record.inspection == Inspection::kAfterInvoke;
    for (size_t kind = 0; kind < kinds.size(); ++kind) {
      kinds[kind].used_bytes += record.kinds[kind].used_bytes;
      kinds[kind].requested_bytes += record.kinds[kind].requested_bytes;
      kinds[kind].count += record.kinds[kind].count;
    }
    if (record.head_bytes >= 0 && record.head_bytes + record.tail_bytes != 0)
      facts.arenas.push_back(Describe(snapshot, record));
  }
  std::stable_sort(facts.arenas.begin(), facts.arenas.end(),
                   [](const auto& a, const auto& b) { return a.total_bytes > b.total_bytes; });
  if (facts.attached == Route::kNone) return;

  facts.has_unseen_arena = !knows_arenas;
  if (!knows_arenas) return;
  MicroFacts& micro = facts.micro;
  micro.total_bytes = micro.memory_bytes = head_bytes + tail_bytes;
  if (knows_halves) {
    micro.head_bytes = head_bytes;
    micro.tail_bytes = tail_bytes;
  }
  for (size_t kind = 0; kind < kinds.size() && has_kinds; ++kind) {
    micro.kinds[kind] = kinds[kind];
    if (!IsInArena(kind)) micro.memory_bytes += kinds[kind].used_bytes;
  }
}

}  // namespace tfmon::report
