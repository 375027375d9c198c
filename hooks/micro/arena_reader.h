// Explains an arena of TFLite Micro from its bytes and its model.
//
// Micro fills the tail downwards, in a fixed order, and frees nothing. From the arena's end:
//
//   the allocator, the planner and the MicroAllocator
//   the table of resource variables, if there is one
//   the allocator of the ops' options, to which the MicroAllocator points
//   for each subgraph, pointers to its nodes and its tensors; then all tensors, then all nodes
//   each op's options, then what each op's init allocates, then what each op's prepare allocates
//   a pointer to each scratch buffer, and the variable tensors
//   (here the planner works, in the room between the head and the tail)
//   an array of the inputs and a TfLiteTensor for each, and the same for the outputs
//
// The nodes point into the model, which identifies it, and the tensors point into the head, which
// gives the plan. The reader follows that order from both ends, and the two must meet.
//
// An arena that is shorter by a multiple of 16 bytes has the same tail, only moved. So the smallest
// arena is this one less the room that was spare at the tightest of three moments: while an op was
// prepared, while the planner worked, and afterwards.
#pragma once

#include <functional>
#include <string_view>

#include "buffer/format/micro_arena.h"
#include "hooks/micro/arena_search.h"

namespace tfmon::micro {

using StoreBlob = std::function<BlobId(std::string_view bytes)>;

// `model_file` has the model's bytes. If it is empty, the model is looked for in `memory`.
MicroArena ReadArena(const ByteSource& memory, const Arena& arena, std::string_view model_file,
                     const StoreBlob& store);

// The most memory that ReadArena allocates.
size_t BytesToRead(const Arena& arena);

}  // namespace tfmon::micro
