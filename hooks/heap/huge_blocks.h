// Finds out how much of a site's huge blocks and mappings was never touched, and so costs no
// memory.
//
// A few pages of each are probed before a block's free, after ever rarer invokes, and at the exit.
// None is probed just after its allocation, when it has yet to be filled. The thread must be inside
// tfmon, and may hold the table of mappings only for NoteHugeBlock.
#pragma once

#include <cstdint>

#include "buffer/record/block_map.h"

namespace tfmon {

inline constexpr uint64_t kHugeBytes = 8 << 20;

// The block's account is a site's. Only the largest blocks are followed.
void NoteHugeBlock(const void* address, Block block);
void ProbeBeforeFree(const void* address);
// It probes one block at most.
void ProbeAfterInvoke(uint64_t invokes);
void ProbeHugeBlocks();

}  // namespace tfmon
