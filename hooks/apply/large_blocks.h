// The blocks whose pages a file may take the place of: those that tfmon serves from mappings of its
// own, and those that glibc has mapped singly. Either kind is unmapped whole when it is freed, so
// no file's page ever goes back into the heap.
//
// These functions take the lock. Unless they say otherwise, the thread must be inside tfmon.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "buffer/os/pages.h"
#include "hooks/apply/address_table.h"

namespace tfmon {

struct LargeBlock {
  size_t bytes = 0;             // All that is mapped from its address on.
  uint64_t load = 0;            // The load that it was served for. 0: it is glibc's.
  bool has_file_pages = false;  // For one of glibc's.
};

// Null until OpenLargeBlocks.
[[gnu::visibility("hidden")]] inline constinit AddressTable<LargeBlock>* g_large_blocks = nullptr;

void OpenLargeBlocks();

// Returns zeroed pages, or null.
void* MapBlock(size_t bytes, uint64_t load);
// Remembers one of glibc's blocks if it has a mapping to itself.
void NoteIfMappedSingly(void* block, size_t usable_bytes);
// Before a free or a realloc. Returns true if it was tfmon's block, which is now unmapped.
bool ReleaseBlock(void* block);

// The size of a block that tfmon has served or may have backed, and otherwise 0. realloc must copy
// such a block, since mremap cannot move several mappings as one.
size_t BytesOfBackableBlock(const void* block);
// The range is empty unless tfmon has served the block for this load.
AddressRange ServedPages(const void* block, uint64_t load);
std::vector<AddressRange> ServedFor(uint64_t load);
// Notes that a file will back the range. False unless it lies in a block that glibc mapped singly.
bool ClaimPartOfSingleMapping(AddressRange range);

}  // namespace tfmon
