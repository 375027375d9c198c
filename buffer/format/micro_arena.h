// What was read from an arena of TFLite Micro. Few captures have one, so these records lie in blobs
// and need no table: see FactKey::kMicroArena. Any figure can be kUnknown.
#pragma once

#include <array>
#include <cstdint>

#include "buffer/format/records.h"

namespace tfmon {

inline constexpr uint32_t kMostMicroArenas = 64;

// Why an arena's smallest size is unknown. Add at the end.
enum class MicroDoubt : uint8_t {
  kNone,
  kUnfinished,       // AllocateTensors has failed, or has yet to return.
  kModelNotFound,    // No model lies where the nodes point.
  kOtherModel,       // The model that the user named does not fit the nodes.
  kSharedAllocator,  // The planner remembers only the last of several models.
  kOtherPlanner,
  kCheckFailed,  // The figures contradict each other, as under a layout that tfmon does not know.
};

// The moment at which Micro needs the most room. Add at the end.
enum class MicroStage : uint8_t { kInvoking, kPlanning, kPreparing };

struct MicroOp {
  int32_t subgraph;
  int32_t node;
  BlobId name;
  uint32_t unused;
  int64_t options_bytes;     // This and the next are in the tail, with their padding.
  int64_t persistent_bytes;  // From its init and its prepare.
  int64_t scratch_bytes;
  int64_t alive_bytes;  // In the head, while it runs.
};

// A tensor or a scratch buffer in the head.
struct MicroTensor {
  int64_t offset;
  int64_t bytes;
  int32_t subgraph;
  int32_t index;       // -1 for scratch.
  int32_t first_node;  // -1 if no op uses it.
  int32_t last_node;
  BlobId name;
  uint32_t is_alive_at_fullest;
};

// A new field goes at the end, and a shorter blob reads as if it had zeros there.
struct MicroArena {
  int64_t given_bytes;
  int64_t head_bytes;
  int64_t tail_bytes;
  int64_t smallest_bytes;
  std::array<KindUsage, kAllocationKindCount> kinds;
  uint64_t model_structure;  // A hash of its ops and its tensors' sizes, or 0.
  BlobId model_name;
  BlobId ops;      // MicroOps, by subgraph and node.
  BlobId tensors;  // MicroTensors.
  uint32_t scratch_buffers;
  int32_t fullest_op;   // This and the next are places in `ops`, or -1.
  int32_t prepared_op;  // With kPreparing, the op that needs the room.
  MicroDoubt doubt;
  MicroStage stage;
  uint8_t pointer_bytes;
  uint8_t is_recording;  // Its allocator is a RecordingMicroAllocator.
  uint8_t is_preserved;  // Its planner is the linear one, which uses no tensor's place again.
  std::array<uint8_t, 3> unused;
};

// Blobs hold these end to end, so they cannot grow.
static_assert(sizeof(MicroOp) == 48 && sizeof(MicroTensor) == 40);

}  // namespace tfmon
