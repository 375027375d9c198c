// What tfmon knows of the address space without asking the kernel.
#pragma once

#include <array>
#include <functional>
#include <set>
#include <string_view>
#include <vector>

#include "buffer/format/breakdown.h"
#include "hooks/process/monitor.h"
#include "shim/rss/claim.h"

namespace tfmon {

// Each list is in the order of its addresses.
struct KnownMemory {
  std::vector<Claim> claims;  // Large blocks, mappings, and objects' zeroed data.
  std::vector<Claim> objects;
  std::vector<Claim> linked_models;  // Within those.
  std::vector<Claim> allocator_mappings;
  std::vector<uintptr_t> large_block_starts;
  std::set<std::string_view> model_paths;
  std::array<int64_t, kPartCount> small_bytes{};  // Live, in blocks that have no claim.
  int64_t live_blocks = 0;
  int64_t padding_per_block = 2 * sizeof(void*);  // glibc's header and half its rounding.
  bool is_next_glibc = true;
  bool are_blocks_whole = true;
  std::function<bool(uintptr_t)> is_tfmons;
  std::function<bool(uintptr_t)> has_had_blocks_near;
};

// Other threads go on meanwhile, so a block that comes or goes may be missed.
KnownMemory GatherKnownMemory(Recorder& recorder, Monitor& monitor,
                              const std::vector<AddressRange>& private_heap);

}  // namespace tfmon
